// From a schema's JSON to rules. oneOf, if, not and dependencies all become choices and exclusions.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "attn_run/base/error.h"
#include "references.h"
#include "rules.h"
#include "scalar_keywords.h"
#include "spelling.h"

namespace attn_run::schema {
namespace {

constexpr size_t max_rules = 200'000;
constexpr size_t max_enum_values = 1'000'000;
constexpr size_t max_exclusions = 2'000'000;  // each option of a oneOf excludes all the others

// 4, 6 or 7, or nothing for the drafts that are named by their year.
std::optional<int> numbered_draft(const Json& root) {
  const Json* name = find_keyword(root, "$schema");
  const std::string text = name != nullptr && name->is_string() ? name->get<std::string>() : "";
  for (const int draft : {3, 4, 6, 7}) {
    if (text.find(fmt::format("draft-0{}", draft)) != std::string::npos) return draft;
  }
  return std::nullopt;
}

std::vector<std::string_view> read_names(std::string_view keyword, const Json& value) {
  expect(value.is_array() && std::all_of(value.begin(), value.end(), std::mem_fn(&Json::is_string)), keyword,
         value, "a list of property names");
  std::vector<std::string_view> names;
  for (const Json& name : value) names.push_back(name.get_ref<const std::string&>());
  return names;
}

const Json::object_t& members_of(std::string_view keyword, const Json& value) {
  expect(value.is_object(), keyword, value, "an object of schemas");
  return value.get_ref<const Json::object_t&>();
}

Limits only(Scalars scalars) {
  Types types = 0;
  for (const Json* scalar : scalars) types |= type_of(*scalar);
  sort_scalars(scalars);
  return {.types = types, .scalars = std::make_shared<const Scalars>(std::move(scalars))};
}

// Whether each option has a "const" of its own, as in an enum whose values have titles.
bool are_distinct_constants(const Json& options) {
  Scalars constants;
  for (const Json& option : options) {
    constants.push_back(find_keyword(option, "const"));
    if (constants.back() == nullptr || constants.back()->is_structured()) return false;
  }
  sort_scalars(constants);
  return std::ranges::adjacent_find(constants, std::not_fn(comes_before)) == constants.end();
}

// Pydantic writes a Decimal as a number or else any string, and then takes only a string of digits.
bool is_pydantic_decimal(const Json& options) {
  const auto is_only = [&](size_t index, const char* type) { return options[index] == Json{{"type", type}}; };
  if (options.size() != 2 && !(options.size() == 3 && is_only(2, "null"))) return false;
  const Json* type = find_keyword(options[0], "type");
  size_t bounds = 0;
  for (const char* keyword : {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"})
    bounds += options[0].contains(keyword);
  return type != nullptr && *type == "number" && options[0].size() == 1 + bounds && is_only(1, "string");
}

// Works through a queue, so that a long chain of $ref needs no deep stack.
class Reader {
 public:
  explicit Reader(const Json& root) : root_(root), draft_(numbered_draft(root)) {}

  Rules read() {
    add({&root_, false}, std::nullopt, "#");
    for (current_ = Rules::root; current_ < rules_.size(); ++current_) {
      const auto [json, is_value] = sources_[current_];
      if (json == nullptr) continue;
      try {
        is_value ? read_value(*json, rules_[current_]) : read_schema(*json, rules_[current_]);
      } catch (const Error& error) {
        rules_.fail_at(current_, error.what());
      }
    }
    return std::move(rules_);
  }

 private:
  struct Source {
    const Json* json = nullptr;  // null for a rule that is made, not read
    bool is_value = false;
  };

  RuleId add(Source source, std::optional<RuleId> parent, std::string step, Rule rule = {}) {
    if (rules_.size() > max_rules + Rules::root)
      fail("it has more parts than the limit of {}", with_commas(max_rules));
    if (source.json != nullptr && !source.is_value) {
      if (const auto [known, added] = ids_.emplace(source.json, rules_.size()); !added) return known->second;
    }
    rule.parent = parent;
    rule.step = std::move(step);
    sources_.push_back(source);
    return rules_.add(std::move(rule));
  }

  RuleId add_schema(const Json& json, std::string step) {
    return add({&json, false}, current_, std::move(step));
  }
  RuleId add_value(const Json& json, std::string step) {
    return add({&json, true}, current_, std::move(step));
  }
  RuleId add_made(std::string step, Rule rule) { return add({}, current_, std::move(step), std::move(rule)); }

  std::optional<RuleId> add_keyword(const Json& schema, const char* keyword) {
    const Json* value = find_keyword(schema, keyword);
    return value != nullptr ? std::optional(add_schema(*value, fmt::format("/{}", keyword))) : std::nullopt;
  }

  std::vector<RuleId> add_list(std::string_view keyword, const Json& value) {
    expect(value.is_array(), keyword, value, "a list of schemas");
    std::vector<RuleId> list;
    for (const Json& schema : value)
      list.push_back(add_schema(schema, fmt::format("/{}/{}", keyword, list.size())));
    return list;
  }

  std::vector<RuleId> add_options(std::string_view keyword, const Json& value) {
    expect(value.is_array() && !value.empty(), keyword, value, "a list with at least one entry");
    return add_list(keyword, value);
  }

  void read_value(const Json& value, Rule& rule) {
    rule.is_value = true;
    rule.limits.types = type_of(value);
    if (value.is_array()) {
      const auto count = static_cast<Bound>(value.size());
      rule.limits.item_count = {count, count};
      for (const Json& item : value)
        rule.first_items.push_back(add_value(item, fmt::format("/{}", rule.first_items.size())));
    } else if (value.is_object()) {
      for (const auto& [name, member] : value.get_ref<const Json::object_t&>()) {
        rule.properties[name] = add_value(member, "/" + name);
        rule.property_order.push_back(name);
      }
      rule.required = rule.property_order;
      rule.additional = add_made("", {.limits = {.types = 0}});
    } else {
      rule.limits = only({&value});
    }
  }

  void read_schema(const Json& schema, Rule& rule) {
    if (schema.is_boolean()) {
      rule.limits.types = schema.get<bool>() ? type::any : 0;
      return;
    }
    if (!schema.is_object()) fail("found {}, but a schema is an object, true or false", excerpt(schema));
    bool restricts = false;
    for (const auto& [keyword, value] : schema.get_ref<const Json::object_t&>()) {
      const bool known = scalar_keywords_.read(schema, keyword, value, rule) ||
                         read_array(schema, keyword, value, rule) || read_object(keyword, value, rule) ||
                         read_choice(schema, keyword, value, rule);
      if (!known) check_ignorable(keyword, value);
      restricts |= known;
    }
    // These come last, since what they rule out depends on the properties that the others list.
    const size_t choices = rule.choices.size();
    read_one_of(schema, rule);
    read_conditions(schema, rule);
    if (const std::optional<RuleId> excluded = add_keyword(schema, "not")) rule.excluded.push_back(*excluded);
    restricts |= rule.choices.size() > choices || !rule.excluded.empty();
    if (current_ == Rules::root && !restricts) check_is_schema(schema);
  }

  void check_ignorable(const std::string& keyword, const Json& value) const {
    if (keyword == "oneOf" || keyword == "dependencies" || keyword == "dependentRequired" ||
        keyword == "dependentSchemas" || keyword == "additionalItems" || keyword == "minContains" ||
        keyword == "maxContains") {
      return;
    }
    if (draft_ == 3 && (keyword == "extends" || keyword == "disallow" || keyword == "divisibleBy"))
      fail("\"{}\" is from draft 3, which is not supported. Use allOf, not or multipleOf.", keyword);
    if (const std::optional<std::string_view> meant = meant_keyword(keyword, value)) {
      fail(
          "{} is no keyword, so it would restrict nothing. Did you mean \"{}\"? To keep it as a note, start "
          "it with x-.",
          excerpt(keyword), *meant);
    }
  }

  // An example of the wanted value, or a schema in a wrapper, would be a schema that allows everything.
  static void check_is_schema(const Json& root) {
    for (const char* wrapper : {"schema", "json_schema", "parameters"}) {
      const Json* inner = find_keyword(root, wrapper);
      if (inner != nullptr && inner->is_object())
        fail("it restricts nothing. If the schema is what \"{}\" holds, give only that.", wrapper);
    }
    for (const auto& [keyword, value] : root.get_ref<const Json::object_t&>()) {
      if (keyword.starts_with('$') || keyword.starts_with("x-")) return;
      for (const char* annotation :
           {"title", "description", "definitions", "default", "example", "examples", "readOnly", "writeOnly",
            "deprecated", "contentMediaType", "contentEncoding"}) {
        if (keyword == annotation) return;
      }
    }
    if (root.empty()) return;
    fail(
        "it has no keyword of JSON Schema. A schema names fields as in {{\"properties\": {{{}: {{\"type\": "
        "\"string\"}}}}}}.",
        excerpt(root.begin().key()));
  }

  bool read_array(const Json& schema, std::string_view keyword, const Json& value, Rule& rule) {
    if (keyword == "prefixItems") {
      rule.first_items = add_list(keyword, value);
    } else if (keyword == "items" && value.is_array()) {
      expect(!schema.contains("prefixItems"), keyword, value, "one schema, beside prefixItems");
      rule.first_items = add_list(keyword, value);
      rule.items = add_keyword(schema, "additionalItems");
    } else if (keyword == "items") {
      rule.items = add_schema(value, "/items");
    } else if (keyword == "unevaluatedItems") {
      rule.unevaluated_items = add_schema(value, "/unevaluatedItems");
    } else if (keyword == "contains") {
      const Json* least = find_keyword(schema, "minContains");
      if (schema.contains("maxContains") || (least != nullptr && *least != 0 && *least != 1))
        fail(
            "\"maxContains\", and \"minContains\" above 1, are not supported. Use prefixItems, or remove "
            "them.");
      if (least == nullptr || *least == 1) rule.contains = add_schema(value, "/contains");
    } else {
      return false;
    }
    rule.implied |= type::array;
    return true;
  }

  bool read_object(std::string_view keyword, const Json& value, Rule& rule) {
    if (keyword == "properties") {
      rule.lists_properties = true;
      for (const auto& [name, member] : members_of(keyword, value)) {
        rule.properties[name] = add_schema(member, "/properties/" + name);
        rule.property_order.push_back(name);
        // Draft 3's spelling lives on in later schemas.
        const Json* required = find_keyword(member, "required");
        if (required != nullptr && *required == true) rule.required.push_back(name);
      }
    } else if (keyword == "patternProperties") {
      for (const auto& [pattern, member] : members_of(keyword, value)) {
        rule.pattern_properties.emplace_back(scalar_keywords_.pattern(pattern),
                                             add_schema(member, "/patternProperties/" + pattern));
      }
    } else if (keyword == "required") {
      if (value.is_boolean()) return true;
      for (const std::string_view name : read_names(keyword, value)) rule.required.push_back(name);
    } else if (keyword == "additionalProperties") {
      rule.additional = add_schema(value, "/additionalProperties");
    } else if (keyword == "unevaluatedProperties") {
      rule.unevaluated_properties = add_schema(value, "/unevaluatedProperties");
    } else if (keyword == "propertyNames") {
      rule.property_names = add_schema(value, "/propertyNames");
    } else if (keyword == "discriminator") {
      // OpenAPI and pydantic need the tag even where it has a default, and so is not listed as required.
      const Json* tag = find_keyword(value, "propertyName");
      if (tag != nullptr && tag->is_string()) rule.required.push_back(tag->get_ref<const std::string&>());
      return true;
    } else {
      return false;
    }
    rule.implied |= type::object;
    return true;
  }

  bool read_choice(const Json& schema, std::string_view keyword, const Json& value, Rule& rule) {
    if (keyword == "const") {
      rule.choices.push_back({add_value(value, "/const")});
    } else if (keyword == "enum") {
      read_enum(value, rule);
    } else if (keyword == "anyOf") {
      rule.choices.push_back(add_options(keyword, value));
      if (is_pydantic_decimal(value) && is_titled_field()) keep_to_decimals(value, rule);
    } else if (keyword == "allOf") {
      for (const RuleId part : add_list(keyword, value)) rule.choices.push_back({part});
    } else if (keyword == "$ref" || keyword == "$recursiveRef" || keyword == "$dynamicRef") {
      rule.choices.push_back({add_reference(schema, keyword, value)});
      if (draft_) rule.seen_as = rule.choices.back()[0];
    } else {
      return false;
    }
    return true;
  }

  // Pydantic gives each field a title, but not the items of one.
  bool is_titled_field() const {
    const Rule& rule = rules_[current_];
    const Json* field = sources_[rule.step == "/items" ? *rule.parent : current_].json;
    return field->contains("title");
  }

  // A string would escape the number's bounds, so with those there is none.
  void keep_to_decimals(const Json& options, Rule& rule) {
    const PatternPointer digits = scalar_keywords_.pattern("^-?[0-9]{1,38}([.][0-9]{1,38})?$");
    const Types types = options[0].size() == 1 ? type::any : type::any & ~type::string;
    rule.narrowing = add_made("/anyOf", {.limits = {.types = types}, .patterns = {{digits}}});
  }

  // Its scalars stay one sorted list, so a long enum costs little.
  void read_enum(const Json& values, Rule& rule) {
    expect(values.is_array() && !values.empty(), "enum", values, "a list with at least one entry");
    if ((enum_values_ += values.size()) > max_enum_values)
      fail("its enums have more values than the limit of {}", with_commas(max_enum_values));
    std::vector<RuleId> options;
    Scalars scalars;
    for (size_t index = 0; index < values.size(); ++index) {
      if (values[index].is_structured())
        options.push_back(add_value(values[index], fmt::format("/enum/{}", index)));
      if (values[index].is_primitive()) scalars.push_back(&values[index]);
    }
    if (!scalars.empty()) options.push_back(add_made("/enum", {.limits = only(std::move(scalars))}));
    rule.choices.push_back(std::move(options));
  }

  RuleId add_reference(const Json& schema, std::string_view keyword, const Json& value) {
    expect(value.is_string(), keyword, value, "a path in this schema, such as \"#/$defs/name\"");
    if (!references_) references_.emplace(root_, draft_ && *draft_ <= 4 ? "id" : "$id");
    // Within a single schema resource, a dynamic reference is a plain one.
    if (keyword != "$ref" && references_->has_inner_ids())
      fail("\"{}\" is not supported with an inner \"$id\". Use \"$ref\".", keyword);
    const auto& text = value.get_ref<const std::string&>();
    return add({&references_->resolve(schema, text), false}, std::nullopt, text);
  }

  void read_one_of(const Json& schema, Rule& rule) {
    const Json* value = find_keyword(schema, "oneOf");
    if (value == nullptr) return;
    const std::vector<RuleId> options = add_options("oneOf", *value);
    if (are_distinct_constants(*value)) return rule.choices.push_back(options);
    if ((exclusions_ += options.size() * options.size()) > max_exclusions)
      fail("\"oneOf\" has too many options to keep apart. Use anyOf.");
    std::vector<RuleId>& choice = rule.choices.emplace_back();
    for (size_t index = 0; index < options.size(); ++index) {
      Rule alone = {.choices = {{options[index]}}, .excluded = options};
      alone.excluded.erase(alone.excluded.begin() + static_cast<ptrdiff_t>(index));
      choice.push_back(add_made("/oneOf", std::move(alone)));
    }
  }

  void read_conditions(const Json& schema, Rule& rule) {
    if (schema.contains("if") && (schema.contains("then") || schema.contains("else"))) {
      const RuleId test = *add_keyword(schema, "if");
      const RuleId yes = add_keyword(schema, "then").value_or(Rules::anything);
      const RuleId no = add_keyword(schema, "else").value_or(Rules::anything);
      rule.choices.push_back({add_made("/if", {.choices = {{test}, {yes}}}),
                              add_made("/if", {.choices = {{no}}, .excluded = {test}})});
    }
    for (const char* keyword : {"dependencies", "dependentRequired", "dependentSchemas"}) {
      const Json* value = find_keyword(schema, keyword);
      if (value == nullptr) continue;
      for (const auto& [name, need] : members_of(keyword, *value)) {
        const std::string step = fmt::format("/{}/{}", keyword, name);
        Rule present;
        if (need.is_array()) present.required = read_names(keyword, need);
        if (!need.is_array()) present.choices = {{add_schema(need, step)}};
        present.required.insert(present.required.begin(), name);
        rule.choices.push_back(
            {add_made(step, {.properties = {{name, Rules::nothing}}}), add_made(step, std::move(present))});
      }
    }
  }

  const Json& root_;
  const std::optional<int> draft_;
  Rules rules_;
  std::vector<Source> sources_ = std::vector<Source>(Rules::root);  // one for each rule
  std::unordered_map<const Json*, RuleId> ids_;
  std::optional<References> references_;
  ScalarKeywords scalar_keywords_;
  RuleId current_ = 0;
  size_t enum_values_ = 0;
  size_t exclusions_ = 0;
};

}  // namespace

Rules read_rules(const Json& schema) { return Reader(schema).read(); }

}  // namespace attn_run::schema

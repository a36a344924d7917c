// The formats of strings, as regexes. Each is what both the RFC and the usual parsers accept: a date is in
// the calendar, a port fits in 16 bits, and an address has a domain that mail could go to.
#include <map>

#include "attn_run/base/error.h"
#include "pattern.h"

namespace attn_run::schema {
namespace {

using FormatTable = std::map<std::string, PatternPointer, std::less<>>;

// `written` is what we write. `widest` holds all that any validator might take for this format.
void define(FormatTable& table, const std::string& name, const std::string& written,
            const std::string& widest = ".*", uint32_t longest = unbounded) {
  const auto make = [=](Reading reading) {
    size_t steps = 0;
    return determinize(parse_regex("(?s)" + (reading == Reading::all ? written : widest)), Match::whole,
                       reading, steps);
  };
  table[name] = std::make_shared<const Pattern>(make, longest);
}

void define_times(FormatTable& table) {
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string day =
      "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
  const std::string date = "((?!0000)[0-9]{4}-" + day + "|([0-9]{2}" + fourth + "|" + fourth + "00)-02-29)";
  const std::string minute = "([01][0-9]|2[0-3]):[0-5][0-9]";
  const std::string time = minute + R"(:[0-5][0-9](\.[0-9]{1,9})?(Z|[+-])" + minute + ")";
  define(table, "date", date, R"(\d{4}-\d\d-\d\d$\n?)");
  define(table, "time", time, R"(\d\d:\d\d.*)");
  define(table, "date-time", date + "T" + time, R"(\d{4}-\d\d-\d\d.\d\d:.*)");
  define(table, "duration",
         "P([0-9]{1,5}W|(?=.)([0-9]{1,4}Y)?([0-9]{1,5}M)?([0-9]{1,6}D)?"
         "(T(?=.)([0-9]{1,5}H)?([0-9]{1,6}M)?([0-9]{1,8}S)?)?)",
         "[+-]?[Pp].*");
}

constexpr std::string_view byte_regex = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";

std::string ipv4_regex() { return fmt::format(R"(({0}\.){{3}}{0})", byte_regex); }

// The bits after the prefix are zero.
std::string ipv4_network_regex() {
  std::string regex = R"(0\.0\.0\.0/0)";
  for (int bits = 1; bits <= 32; ++bits) {
    const int whole = (bits - 1) / 8;
    std::string last = "0";
    for (int step = 1 << (8 * whole + 8 - bits), byte = step; byte < 256; byte += step)
      last += fmt::format("|{}", byte);
    regex += fmt::format(R"(|({}\.){{{}}}({})(\.0){{{}}}/{})", byte_regex, whole, last, 3 - whole, bits);
  }
  return regex;
}

// Eight groups, or fewer around one "::". An IPv4 address may stand for the last two.
std::string ipv6_regex() {
  const std::string group = "[0-9A-Fa-f]{1,4}";
  std::string regex = fmt::format("(({0}:){{7}}{0}|::([Ff]{{4}}:)?{1}", group, ipv4_regex());
  for (int before = 0; before <= 7; ++before) {
    regex += before == 0 ? "|::" : fmt::format("|({}:){{{}}}:", group, before);
    if (before < 7) regex += fmt::format("({0}(:{0}){{0,{1}}})?", group, 6 - before);
  }
  return regex + ")";
}

void define_addresses(FormatTable& table) {
  define(table, "ipv4", ipv4_regex(), R"((\d+\.){3}\d+\n?)");
  define(table, "ipv6", ipv6_regex(), ".*:.*:.*");
  define(table, "ipv4network", ipv4_network_regex());
  define(table, "ipv4interface", ipv4_regex() + "(/([12]?[0-9]|3[0-2]))?");
  define(table, "ipvanyaddress", ipv4_regex() + "|" + ipv6_regex());

  const std::string label = "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?";
  const std::string no_punycode = "(?![^.]{2}--)";
  for (const char* name : {"hostname", "idn-hostname"})
    define(table, name, "(" + no_punycode + label + R"(\.)*)" + no_punycode + label, "[^:/@ ]*", 253);

  const std::string atom = "[A-Za-z0-9_%+'-]+";
  const std::string reserved = "(?!(arpa|invalid|local|localhost|onion|test)>?$)";
  const std::string email = "(?=[^@]{1,64}@)" + atom + R"((\.)" + atom + ")*@(" + no_punycode + label +
                            R"(\.)+)" + "(" + reserved + "[a-z]{2,24}|[A-Z]{2,3})";
  for (const char* name : {"email", "idn-email"}) define(table, name, email, ".*@.*", 254);
  define(table, "name-email", email + "|[A-Za-z]+( [A-Za-z]+)* <" + email + ">", ".*", 254);
}

void define_links(FormatTable& table) {
  const auto one_of = [](const std::string& more) {
    return "([A-Za-z0-9._~!$&'()*+,;=" + more + "-]|%[0-9A-Fa-f]{2})";
  };
  // A host whose last label starts with a digit is taken for an IPv4 address.
  const std::string label = "(?![Xx][Nn]--)[A-Za-z0-9_-]+";
  const std::string host = "((" + label + R"(\.)*(?=[A-Za-z]))" + label + "|" + ipv4_regex() + R"(|\[::1\]))";
  const std::string port =
      "(:([0-9]{1,4}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?";
  const std::string path = "(/" + one_of(":@/") + "*)?";
  const std::string server = "//([A-Za-z0-9._-]+(:[A-Za-z0-9._-]+)?@)?" + host + port + path;
  const std::string query = R"((\?)" + one_of(":@/?") + "*)?(#" + one_of(":@/?") + "*)?";
  // With no dot in a scheme, "www.example.com" cannot start out as one.
  const std::string scheme = "[a-z][a-z0-9+-]{0,19}:";
  const std::string absolute = "((?!file:)" + scheme + server + "|file://(?=/)" + path +
                               "|(?!(https?|wss?|ftp|file):)" + scheme + "/?" + one_of(":@") + "+" + path +
                               ")";
  const std::string relative = "(" + server + "|(?!//)" + one_of("@") + "*" + path + ")";
  for (const char* name : {"uri", "iri"}) define(table, name, absolute + query, "[A-Za-z][A-Za-z0-9+.-]*:.*");
  for (const char* name : {"uri-reference", "iri-reference"})
    define(table, name, "(" + absolute + "|" + relative + ")" + query);
  define(table, "http-url", "https?:" + server + query);
  const std::string variable = R"([A-Za-z0-9_]+(\*|:[1-9][0-9]?)?)";
  define(table, "uri-template",
         "((?!')" + one_of(":@/?#") + R"(|\{[+#./;?&]?)" + variable + "(," + variable + R"()*\})*)");
}

void define_notations(FormatTable& table) {
  const auto uuid = [](const std::string& version, const std::string& variant) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9A-Fa-f]", version,
                       variant);
  };
  define(table, "uuid", uuid("[0-9A-Fa-f]", "[0-9A-Fa-f]"), ".{8}-.{4}-.{4}-.{4}-.*");
  for (const std::string version : {"1", "3", "4", "5", "6", "7", "8"})
    define(table, "uuid" + version, uuid(version, "[89ABab]"));

  define(table, "fraction", "-?[0-9]{1,18}(/[1-9][0-9]{0,17})?");

  const std::string pointer = "(/([^~/]|~[01])*)*";
  define(table, "json-pointer", pointer, "(/.*)?");
  define(table, "relative-json-pointer", "(0|[1-9]{1,9})(#|" + pointer + ")", R"(\d.*)");
  for (const char* name : {"byte", "base64"})
    define(table, name, "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?");

  // Regexes are no regular language. These have groups one deep, and the ranges a-z, A-Z and 0-9.
  const std::string escape = R"(\\[dDwWsSnt.*+?()\[\]{}|^$/\\])";
  const std::string atom =
      R"(([^\\()\[\]{}|*+?^$]|)" + escape + R"(|\[\^?(a-z|A-Z|0-9|[\w .,:/@+*]|)" + escape + R"()+-?\]))";
  const std::string counts =
      "[0-9]{1,3},?|[0-9],[1-9][0-9]{1,2}|[01],[1-9]|2,[2-9]|3,[3-9]|4,[4-9]|[5-8],[89]";
  const std::string count = R"((([*+?]|\{()" + counts + R"()\})\??)?)";
  const std::string flat = "[|^$]|" + atom + count;
  define(table, "regex", "(" + flat + R"(|\((\?:)?()" + flat + R"()*\))" + count + ")*");
}

const FormatTable& format_table() {
  static const FormatTable table = [] {
    FormatTable all;
    define_times(all);
    define_addresses(all);
    define_links(all);
    define_notations(all);
    return all;
  }();
  return table;
}

}  // namespace

PatternPointer find_format(std::string_view name) {
  const auto found = format_table().find(name);
  return found == format_table().end() ? nullptr : found->second;
}

std::vector<std::string_view> format_names() {
  std::vector<std::string_view> names;
  for (const auto& [name, pattern] : format_table()) names.push_back(name);
  return names;
}

}  // namespace attn_run::schema

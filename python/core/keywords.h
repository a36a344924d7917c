// Python's keyword arguments, as one JSON object, go through the command line's own tables. So each means
// what its flag means, and is checked by the same code.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "attn_run/engine/engine.h"

namespace attn_run {
class DumpOptions;
}

namespace attn_run::python {

std::vector<std::string> model_keywords();
std::vector<std::string> attention_keywords();
// With whether a row may set it.
std::map<std::string, bool> request_keywords();

// An Error if `name` is not one of these, with the closest that is.
void check_keyword(const std::string& name, const std::vector<std::string>& known);

EngineOptions read_engine_options(const std::string& keywords);
DumpOptions read_dump_options(const std::string& keywords);
std::optional<AttentionKind> read_stack(const std::string& keywords);

// Whether it has a prompt is not checked.
Request read_request(const std::string& keywords);

}  // namespace attn_run::python

#pragma once

#include "attn_run/formats/rows.h"
#include "options.h"

namespace attn_run {

// For every command that reads rows.
inline void declare_encoding(Options& options, std::optional<std::string>& encoding) {
  options.value("--encoding", "NAME",
                "Its encoding, if not UTF-8: windows-1252, utf-16 or another of iconv's",
                [&encoding](const std::string& name) {
                  check_encoding(name);
                  encoding = name;
                });
}

}  // namespace attn_run

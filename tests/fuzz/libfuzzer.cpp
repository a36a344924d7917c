// The libFuzzer target for the parser that ATTN_RUN_PARSER names. scripts/fuzz runs it.
#include <spdlog/spdlog.h>

#include "attn_run/base/output_file.h"
#include "parsers.h"

using namespace attn_run;

namespace {

const test::Parser& chosen_parser() {
  static const test::Parser parser = test::parsers.at(std::getenv("ATTN_RUN_PARSER"))();
  return parser;
}

}  // namespace

// Puts the seeds in the first argument, if that is a folder of inputs and not one to replay.
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** arguments) {
  spdlog::set_level(spdlog::level::off);
  const std::filesystem::path folder = (*arguments)[1];
  for (size_t i = 0; i < chosen_parser().seeds.size() && !is_regular_file(folder); ++i) {
    OutputFile file(folder / fmt::format("seed-{}", i));
    file.write(chosen_parser().seeds[i]);
    file.commit();
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  chosen_parser().accepts({data, size});
  return 0;
}

#include "support/catch.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

TEST_CASE("OpenMP's binding of threads does not change how many there are") {
  const auto heading = [](const std::string& setting) {
    const std::string text =
        run_in_shell("env -u OMP_NUM_THREADS " + setting + R"( "$0" bench -m "$1" --prefill 2 --decode 0)",
                     {fixture("llama")})
            .text();
    return text.substr(0, text.find('\n'));
  };
  const std::string unbound = heading("OMP_PROC_BIND=false");
  CHECK_THAT(unbound, mentions("threads"));
  for (const char* setting : {"OMP_PROC_BIND=true", "OMP_PROC_BIND=spread", "OMP_PLACES=threads"})
    CHECK(heading(setting) == unbound);
}

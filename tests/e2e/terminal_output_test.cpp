#include "support/catch.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

// What a shell command sends to its terminal. In it, $A is attn-run, $M a model and $T the text.
std::string sent_to_terminal(const std::string& command, const std::string& text) {
  const TempFolder folder;
  folder.write("rows.jsonl", Json{{"id", text}, {"prompt", text}}.dump());
  folder.write("texts.jsonl", Json{{"id", text}, {"text", text}}.dump());
  return run_in_shell(R"(cd "$1" && A=$0 M=$2 T=$3 SHELL=/bin/sh script -qc "$4" /dev/null)",
                      {folder.path(), fixture("llama"), text, command})
      .text();
}

}  // namespace

TEST_CASE("no result or message steers the terminal that it is shown on") {
  // CSI in one character, DEL, right-to-left override, and the sequence that sets a window's title.
  const std::vector<std::string> steering{"\u009b", "\x7f", "\xE2\x80\xAE", "\033]"};
  const std::string text = "a" + steering[0] + steering[1] + steering[2] + steering[3] + "z";
  for (const std::string command : {
           R"(generate -p Hi --json --choice "$T" --choice no)",
           R"(generate -p "$T" -n 1 --dump-attention - --heads 0.0)",
           R"(generate -f "$T")",
           R"(batch --input rows.jsonl -n 1)",
           R"(batch --input rows.jsonl -n 1 --output /dev/stdout)",
           R"(batch --input rows.jsonl --dry-run)",
           R"(score --input texts.jsonl)",
       }) {
    const std::string sent = sent_to_terminal(R"("$A" )" + command + R"( -t 1 -m "$M")", text);
    CAPTURE(command);
    CHECK_THAT(sent, mentions("\\u009b"));
    for (const std::string& code : steering) CHECK_THAT(sent, !mentions(code));
  }
}

TEST_CASE("JSON means the same on a terminal as in a pipe, where it is not escaped") {
  const std::string text = "é\\\u009b\x7f";
  const std::string command = R"("$A" batch -q -t 1 -m "$M" --input rows.jsonl -n 1)";
  CHECK(parse_json(sent_to_terminal(command, text))["id"] == text);
  CHECK_THAT(sent_to_terminal(command + " | cat", text), mentions("\u009b"));
}

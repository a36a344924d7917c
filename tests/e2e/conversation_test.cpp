#include <algorithm>
#include <csignal>

#include "attn_run/base/input_file.h"
#include "support/catch.h"
#include "support/terminal.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

// The fixture, with a context of 512 tokens or another.
class ChatModel {
 public:
  explicit ChatModel(size_t context = 512) {
    std::filesystem::copy(fixture("llama"), folder_.path());
    Json config = read_json(folder_ / "config.json");
    config["max_position_embeddings"] = context;
    folder_.write("config.json", config.dump());
  }

  void set_template(std::string_view source) const { folder_.write("chat_template.jinja", source); }

  Arguments options() const { return {"-t", "1", "-m", folder_.path()}; }
  Arguments brief() const { return options() + Arguments{"-n", "4", "--json", "--logprobs", "0"}; }

  // The answer to messages that are the user's and the assistant's in turn, outside any conversation.
  Json answer(const std::vector<std::string>& texts, const Arguments& more = {}) const {
    Json messages = Json::array();
    for (const std::string& text : texts)
      messages.push_back({{"role", messages.size() % 2 == 0 ? "user" : "assistant"}, {"content", text}});
    return run(brief() + more + Arguments{"--messages", "-"}, messages.dump()).json();
  }

 private:
  TempFolder folder_;
};

void wait_for_prompt(const Terminal& terminal) {
  terminal.wait_until([&] {
    const std::string screen = terminal.screen();
    return screen.substr(0, screen.find_last_not_of(" \n") + 1).ends_with('>');
  });
}

// A conversation at a terminal, whose answers go to a file as JSON.
class Talk : public Terminal {
 public:
  explicit Talk(const ChatModel& model, const std::string& redirection = "")
      : Terminal(R"(LC_ALL=C "$0" -i "$@" > answers )" + redirection, model.brief()) {
    wait_for_prompt(*this);
  }

  Json next_answer() {
    std::string text;
    wait_until([&] {
      text = read_bytes(file("answers")).substr(read_);
      return text.find('\n') != std::string::npos;
    });
    text.resize(text.find('\n') + 1);
    read_ += text.size();
    wait_for_prompt(*this);
    return parse_json(text);
  }

 private:
  size_t read_ = 0;
};

}  // namespace

TEST_CASE("at a terminal, cursor keys edit by characters and history recalls a turn") {
  const ChatModel model;
  Talk talk(model, GENERATE("", "2> log"));
  talk.press({"é日本x", "BSpace", "Left", "ñ", "Home", "DC", "¿", "End", "?", "Enter"});
  const Json first = talk.next_answer();
  CHECK(first == model.answer({"¿日ñ本?"}));
  CHECK_THAT(talk.screen(), mentions("> ¿日ñ本?"));
  talk.press({"Up", "M-Enter"});
  talk.press({"more", "Enter"});
  CHECK(talk.next_answer() == model.answer({"¿日ñ本?", first["text"], "¿日ñ本?\nmore"}));
}

TEST_CASE("a paste of several lines is one turn, whether or not the terminal marks it") {
  const ChatModel model;
  Talk talk(model);
  const bool bracketed = GENERATE(true, false);
  talk.paste("One\n\n\ttwo\n/exit\nthree\n", bracketed);
  if (bracketed) talk.press({"Enter"});
  CHECK(talk.next_answer() == model.answer({"One\n\n\ttwo\n/exit\nthree"}));
}

TEST_CASE("a pasted line of 6,000 characters arrives whole") {
  const ChatModel model(8192);
  std::string line;
  for (int number = 0; line.size() < 6000; ++number) line += fmt::format("the {} and ", number);
  const Json expected = model.answer({line});
  for (const bool bracketed : {true, false}) {
    Talk talk(model);
    talk.paste(line, bracketed);
    talk.press({"Enter"});
    CHECK(talk.next_answer() == expected);
  }
}

TEST_CASE("commands, a discarded line and a turn that fails never reach the model") {
  const ChatModel model;
  Talk talk(model);
  talk.press({"Hi", "Enter"});
  const Json first = talk.next_answer();
  talk.press({"/help", "Enter"});
  talk.wait_for("Alt-Enter");
  talk.press({"/quit", "Enter"});
  talk.wait_for("the commands are");
  talk.press({"never mind"});
  talk.wait_for("never mind");
  talk.press({"C-c"});
  wait_for_prompt(talk);
  talk.paste(std::string(3000, '~'));
  talk.press({"Enter"});
  talk.wait_for("left out");
  talk.press({"And?", "Enter"});
  CHECK(talk.next_answer() == model.answer({"Hi", first["text"], "And?"}));
}

TEST_CASE("Ctrl-C stops the answer, and the conversation keeps what was shown") {
  const ChatModel model(1 << 20);
  model.set_template(R"({% if messages[-1].content == 'recall' %}
      {{ raise_exception('kept ' ~ messages[1].content | length ~ ' and ' ~ messages[3].content | length ~ '.') }}
      {% endif %}{% for message in messages %}{{ message.content }}{% endfor %})");
  // The model can only repeat "x", and has no end in sight.
  const std::string x = run(Arguments{"tokenize", "--raw", "--no-bos", "--json", "-p", "x"} + model.options())
                            .json()["token_ids"][0]
                            .dump();
  const Terminal terminal(R"("$0" -i "$@" > answers)",
                          model.options() + Arguments{"-n", "500000", "--logit-bias", x + "=100"});
  const auto shown = [&] { return read_bytes(terminal.file("answers")); };
  for (const ptrdiff_t turns : {1, 2}) {
    wait_for_prompt(terminal);
    terminal.press({"Hi", "Enter"});
    terminal.wait_until([&] { return shown().ends_with("xx"); });
    terminal.press({"C-c"});
    terminal.wait_until([&] { return std::ranges::count(shown(), '\n') == turns; });
  }
  wait_for_prompt(terminal);
  terminal.press({"recall", "Enter"});
  terminal.wait_for("left out");
  const size_t first = shown().find('\n');
  CHECK_THAT(terminal.screen(), mentions(fmt::format("kept {} and {}.", first, shown().size() - first - 2)));
}

TEST_CASE("the terminal gets its modes back however the conversation ends") {
  const auto [keys, number, status] = GENERATE(table<Arguments, int, int>(
      {{{"/exit", "Enter"}, 0, 0}, {{"C-d"}, 0, 0}, {{}, SIGTERM, 143}, {{}, SIGHUP, 129}, {{}, SIGBUS, 1}}));
  const Terminal terminal(R"(stty -g > before; sh -c 'echo $$ > id; exec "$@"' - "$0" -i "$@"
                             status=$?; stty -g > after; echo ended; head -n 1 > pasted-later; (exit $status))",
                          {"-t", "1", "-m", fixture("llama")});
  wait_for_prompt(terminal);
  if (number == 0) terminal.press(keys);
  if (number != 0) kill(std::stoi(read_bytes(terminal.file("id"))), number);
  terminal.wait_for("ended");
  terminal.paste("plain\n");
  terminal.wait_for(fmt::format("status {}.", status));
  CHECK(read_bytes(terminal.file("after")) == read_bytes(terminal.file("before")));
  CHECK(read_bytes(terminal.file("pasted-later")) == "plain\n");
}

TEST_CASE("Ctrl-Z gives the terminal back, and fg goes on with the same line") {
  const ChatModel model;
  const Terminal terminal(
      R"(set -m; stty -g > before; "$0" -i "$@" > answers; stty -g > after; echo paused; fg)", model.brief());
  wait_for_prompt(terminal);
  terminal.press({"Hel"});
  terminal.wait_for("> Hel");
  terminal.press({"C-z"});
  terminal.wait_until(
      [&] { return terminal.screen().find("> Hel", terminal.screen().find("paused")) != std::string::npos; });
  terminal.press({"lo", "Enter", "C-d"});
  terminal.wait_for("status 0.");
  CHECK(read_bytes(terminal.file("after")) == read_bytes(terminal.file("before")));
  CHECK(read_json(terminal.file("answers")) == model.answer({"Hello"}));
}

TEST_CASE("when the context fills, the oldest turns are dropped with a note, and the system message stays") {
  const ChatModel model;
  const Arguments system{"--system", "Be brief."};
  std::vector<std::string> said;
  std::string input;
  for (int turn = 0; turn < 20; ++turn) input += said.emplace_back(fmt::format("Question {}?", turn)) + "\n";
  const Outcome outcome = run(model.brief() + system + Arguments{"-i"}, input + "/exit\nunread\n");
  const std::vector<Json> answers = outcome.lines();
  REQUIRE(answers.size() == said.size());

  size_t full = 1;
  while (full < said.size() && answers[full]["prompt_tokens"] > answers[full - 1]["prompt_tokens"]) ++full;
  REQUIRE(full < said.size());
  CHECK(answers[full - 1]["prompt_tokens"] > 440);
  constexpr std::string_view note = "dropped the oldest ";
  REQUIRE_THAT(outcome.err, mentions(std::string(note)));
  std::vector<std::string> kept;
  for (size_t turn = std::stoul(outcome.err.substr(outcome.err.find(note) + note.size())); turn < full;
       ++turn)
    kept.insert(kept.end(), {said[turn], answers[turn]["text"]});
  CHECK(kept.size() >= 4);
  kept.push_back(said[full]);
  CHECK(answers[full] == model.answer(kept, system));
}

// libedit draws and edits the line. It knows nothing of pastes, and would send each pasted line on its own,
// so it gets its keys through us: a newline inside a paste becomes part of the text.
#include "line_editor.h"

#include <histedit.h>
#include <spdlog/spdlog.h>

#include <array>
#include <climits>
#include <clocale>
#include <cwchar>
#include <utility>

#include "attn_run/base/shared_library.h"
#include "keyboard.h"

namespace attn_run {

// Linked, it would add 0.25 ms to the 2.5 ms that any command takes to start.
struct Libedit {
  SharedLibrary library{ATTN_RUN_EDIT_SONAME, "a conversation at a terminal"};
  decltype(&el_init) create = library.find("el_init");
  decltype(&el_end) destroy = library.find("el_end");
  decltype(&el_wset) set = library.find("el_wset");
  decltype(&el_wgets) read_line = library.find("el_wgets");
  decltype(&el_winsertstr) insert = library.find("el_winsertstr");
  decltype(&el_resize) resize = library.find("el_resize");
  decltype(&history_winit) create_history = library.find("history_winit");
  decltype(&history_wend) destroy_history = library.find("history_wend");
  decltype(&history_w) history = library.find("history_w");
};

namespace {

// Models read UTF-8, whatever the user's locale says. This holds for the calling thread, while it exists.
class Utf8Locale {
 public:
  Utf8Locale() : locale_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), earlier_(uselocale(locale_)) {
    if (locale_ == nullptr) fail_system("cannot load the locale", "C.UTF-8");
  }
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() {
    uselocale(earlier_);
    freelocale(locale_);
  }

 private:
  locale_t locale_;
  locale_t earlier_;
};

std::string to_utf8(std::wstring_view text) {
  std::string bytes;
  std::mbstate_t state{};
  for (const wchar_t character : text) {
    std::array<char, MB_LEN_MAX> code{};
    const size_t length = std::wcrtomb(code.data(), character, &state);
    if (length <= code.size()) bytes.append(code.data(), length);
  }
  return bytes;
}

// The two keys that libedit gets for Enter.
constexpr wchar_t send_key = L'\n';
constexpr wchar_t line_break_key = L'\r';

// Beyond libedit's Emacs keys: those that readline has taught people to expect.
constexpr std::array<std::pair<const wchar_t*, const wchar_t*>, 15> key_bindings{{
    {L"^M", L"break-line"},
    {L"\\e^J", L"break-line"},
    {L"\\e^M", L"break-line"},
    {L"\\e[200~", L"paste"},
    {L"^I", L"ed-insert"},
    {L"^R", L"em-inc-search-prev"},
    {L"^U", L"vi-kill-line-prev"},
    {L"^W", L"ed-delete-prev-word"},
    {L"\\e[1~", L"ed-move-to-beg"},
    {L"\\e[3~", L"ed-delete-next-char"},
    {L"\\e[4~", L"ed-move-to-end"},
    {L"\\e[1;5C", L"em-next-word"},
    {L"\\e[1;5D", L"ed-prev-word"},
    {L"\\e[1;3C", L"em-next-word"},
    {L"\\e[1;3D", L"ed-prev-word"},
}};

}  // namespace

class LineEditor::Editor {
 public:
  Editor() {
    const Utf8Locale locale;
    current = this;
    line_.reset(libedit_.create("attn-run", stdin, keyboard_.screen(), keyboard_.screen()));
    if (!line_ || !history_) throw std::bad_alloc();
    HistEventW event{};
    libedit_.history(history_.get(), &event, H_SETSIZE, 1000);
    libedit_.history(history_.get(), &event, H_SETUNIQUE, 1);
    set(EL_HIST, libedit_.history, history_.get());
    set(EL_EDITOR, L"emacs");
    set(
        EL_PROMPT, +[](EditLine*) { return L"> "; });
    set(
        EL_GETCFN, +[](EditLine*, wchar_t* key) { return current->next_key(*key) ? 1 : 0; });
    set(
        EL_ADDFN, L"paste", L"", +[](EditLine*, wint_t) { return current->insert(current->pasted_text()); });
    set(
        EL_ADDFN, L"break-line", L"", +[](EditLine*, wint_t) { return current->insert(L"\n"); });
    for (const auto& [key, function] : key_bindings) set(EL_BIND, key, function, nullptr);
    // Canonical mode stays off between entries too (-x): it would cut what is typed ahead at 4,096 bytes.
    for (const wchar_t* mode : {L"-d", L"-x"})
      set(EL_SETTY, mode, L"-icanon", L"-echo", L"-icrnl", L"-inlcr", nullptr);
  }

  std::optional<std::string> read() {
    const Utf8Locale locale;
    keyboard_.clear_interrupt();
    typed_ahead_ = keyboard_.arrived().size();
    int length = 0;
    const wchar_t* typed = libedit_.read_line(line_.get(), &length);
    if (typed == nullptr) {
      std::fputc('\n', keyboard_.screen());
      return std::nullopt;
    }
    std::wstring text(typed);
    text.erase(text.find_last_not_of(L'\n') + 1);
    if (std::exchange(discards_, false)) {
      if (text.empty()) spdlog::info("/exit or Ctrl-D ends the conversation");
      return "";
    }
    HistEventW event{};
    if (!text.empty()) libedit_.history(history_.get(), &event, H_ENTER, text.c_str());
    return to_utf8(text);
  }

  bool interrupted() const { return keyboard_.interrupted(); }

 private:
  template <class... Values>
  void set(int option, Values... values) {
    libedit_.set(line_.get(), option, values...);
  }

  unsigned char insert(const std::wstring& text) {
    libedit_.insert(line_.get(), text.c_str());
    return CC_REFRESH;
  }

  // False after Ctrl-C, and at the end of input.
  bool wait_for_byte() {
    while (true) {
      const Keyboard::Event event = keyboard_.wait();
      if (event != Keyboard::Event::resize && event != Keyboard::Event::resume)
        return event == Keyboard::Event::key;
      libedit_.resize(line_.get());
      if (event == Keyboard::Event::resume) set(EL_REFRESH);
    }
  }

  char take_byte() {
    if (typed_ahead_ > 0) --typed_ahead_;
    return keyboard_.take();
  }

  // CR, LF and CRLF are each one newline. What is not UTF-8 shows as U+FFFD.
  std::optional<wchar_t> next_character() {
    constexpr auto incomplete = static_cast<size_t>(-2);
    std::mbstate_t state{};
    wchar_t character = 0;
    size_t status = incomplete;
    while (status == incomplete) {
      if (!wait_for_byte()) return std::nullopt;
      const char byte = take_byte();
      status = std::mbrtowc(&character, &byte, 1, &state);
    }
    if (status != 1) return L'\uFFFD';
    if (character != L'\r') return character;
    if (keyboard_.arrived().starts_with('\n')) take_byte();
    return L'\n';
  }

  // Up to the mark that ends a bracketed paste.
  std::wstring pasted_text() {
    constexpr std::wstring_view end_mark = L"\033[201~";
    std::wstring text;
    while (const auto character = next_character()) {
      text += *character;
      if (text.ends_with(end_mark)) return text.erase(text.size() - end_mark.size());
    }
    return text;
  }

  // Where pastes are not marked, they show by their speed: nobody types text in the same instant as Enter.
  bool text_follows_at_once() {
    const std::string_view next = keyboard_.arrived();
    if (next.empty()) return false;
    return static_cast<unsigned char>(next[0]) >= ' ' || next[0] == '\t' || next[0] == '\r' ||
           next[0] == '\n';
  }

  bool next_key(wchar_t& key) {
    const bool was_typed_ahead = typed_ahead_ > 0;
    const auto character = next_character();
    if (!character) {
      // After Ctrl-C the entry ends as with Enter, which moves the cursor below it.
      key = send_key;
      discards_ = keyboard_.interrupted();
      return discards_;
    }
    key = *character;
    if (key == L'\n') key = !was_typed_ahead && text_follows_at_once() ? line_break_key : send_key;
    return true;
  }

  static inline Editor* current = nullptr;  // for libedit's callbacks

  Libedit libedit_;
  Keyboard keyboard_;
  std::unique_ptr<HistoryW, void (*)(HistoryW*)> history_{libedit_.create_history(),
                                                          libedit_.destroy_history};
  std::unique_ptr<EditLine, void (*)(EditLine*)> line_{nullptr, libedit_.destroy};
  size_t typed_ahead_ = 0;  // bytes that came during the last answer, and are not yet taken
  bool discards_ = false;   // the entry that is being read
};

LineEditor::LineEditor() : editor_(std::make_unique<Editor>()) {}
LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read() { return editor_->read(); }

bool LineEditor::interrupted() const { return editor_->interrupted(); }

}  // namespace attn_run

#pragma once

#include <memory>
#include <optional>
#include <string>

namespace attn_run {

// Reads what a person types at the terminal on stdin, with cursor keys and history. While it exists, Ctrl-C
// does not end the process.
class LineEditor {
 public:
  LineEditor();
  ~LineEditor();

  // One entry in UTF-8, perhaps of several lines, without a final newline. Nothing at the end of input.
  std::optional<std::string> read();

  // Whether Ctrl-C was pressed since `read` returned.
  bool interrupted() const;

 private:
  class Editor;
  std::unique_ptr<Editor> editor_;
};

}  // namespace attn_run

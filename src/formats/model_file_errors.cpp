#include "model_file_errors.h"

#include <array>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"

namespace attn_run {
namespace {

struct Kind {
  std::string_view start;
  std::string_view description;
  std::string_view advice;
};

constexpr std::string_view resave =
    "Use the model's .safetensors or .gguf file, or save one with transformers' save_pretrained.";
constexpr std::string_view give_the_folder = "Give the model's folder, or its .gguf file.";

constexpr std::array<Kind, 11> kinds{{
    {"version https://git-lfs", "a Git LFS pointer",
     "Run 'git lfs pull' in its folder to get the weights, or give the model's Hub id."},
    {"PK\x03\x04", "a zip archive or PyTorch checkpoint", resave},
    {"\x80\x02", "a Python pickle", resave},
    {"\x80\x03", "a Python pickle", resave},
    {"\x80\x04", "a Python pickle", resave},
    {"\x80\x05", "a Python pickle", resave},
    {"\x89HDF", "an HDF5 file", resave},
    {"\x1F\x8B", "a gzip archive", "Unpack it first."},
    {"GGUF", "a GGUF file", "Give the file itself as the model."},
    {"<", "a web page", "Download the file that the page links to, or give the model's Hub id."},
    {"{", "JSON text", give_the_folder},
}};

}  // namespace

std::string shown_name(std::string_view name) { return printable(name.substr(0, 200)); }

void fail_wrong_kind(const std::string& name, Bytes content, std::string_view expected) {
  if (content.empty()) fail("{} is empty. Download or convert the model again.", name);
  const std::string_view text(reinterpret_cast<const char*>(content.data()), content.size());
  for (const Kind& kind : kinds) {
    if (without_bom(text).starts_with(kind.start)) {
      fail("{} is {}, not a {} file.\n{}", name, kind.description, expected, kind.advice);
    }
  }
  fail(
      "{} is not a {} file: it starts with \"{}\".\nGive a file from 'attn-run convert', a .gguf file, a "
      "model's folder or its Hub id.",
      name, expected, printable(text.substr(0, 12)));
}

}  // namespace attn_run

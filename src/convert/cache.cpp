// A converted model is found by its file name alone, so a hit reads none of the original's weights, and the
// cache has no index to go stale. A name is NAME-PLACE-PRECISION-STATE.bin: PLACE hashes where the original
// is, and STATE what its files were like. A file appears whole, by renaming, and takes the place of its other
// states.
#include "attn_run/convert/cache.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <type_traits>

#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"
#include "attn_run/base/utf8.h"
#include "attn_run/hub/settings.h"

namespace attn_run {
namespace {

namespace fs = std::filesystem;

// A file's change time moves with any write or replacement, even by a program that restores its other times.
uint64_t state_of(const ModelFiles& model) {
  std::string state = fmt::format("{} {}", ATTN_RUN_VERSION, conversion_revision);
  for (const fs::path& file : model.files) {
    struct stat status {};
    if (stat(file.c_str(), &status) != 0) fail_system("cannot read", file.string());
    state +=
        fmt::format("/{} {} {}.{} {}.{}", file.filename().string(), status.st_size, status.st_mtim.tv_sec,
                    status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  }
  return hash_text(state);
}

std::string canonical_name(const std::string& name) {
  std::error_code on_the_hub;
  const fs::path path = fs::canonical(name, on_the_hub);
  return on_the_hub ? name : path.string();
}

// All of a file's name but the state. It depends on where the model's parts are, and not on how that was
// spelled.
std::string stem_of(const std::string& name, Precision precision, const LoadOptions& options) {
  constexpr size_t longest_name = 80;
  std::string place = canonical_name(name);
  if (options.tokenizer) place += "\ntokenizer " + canonical_name(*options.tokenizer);
  if (options.adapter) place += "\nadapter " + canonical_name(*options.adapter);
  std::string readable =
      fs::path(canonical_name(options.adapter.value_or(name))).filename().string().substr(0, longest_name);
  std::ranges::replace_if(
      readable, [](unsigned char letter) { return letter < '-' || letter == ':' || letter > 'z'; }, '_');
  return fmt::format("{}-{:016x}-{}-", readable, hash_text(place), name_of(precision));
}

// While it lasts, no other process converts into the cache: they would repeat the work, or at best compete
// for the cores. The lock is on the folder, so it leaves no file, and it ends with the process. Where a
// network file system locks no folders, each process converts for itself, to the same bytes.
class CacheLock {
 public:
  explicit CacheLock(const fs::path& cache) : folder_(made(cache), O_RDONLY | O_DIRECTORY) {
    if (flock(folder_.number(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
    spdlog::info("waiting for another process, which is converting a model into {}",
                 printable(cache.string()));
    while (flock(folder_.number(), LOCK_EX) != 0 && errno == EINTR) {
    }
  }

 private:
  // A model may be private, so a new cache is.
  static fs::path made(const fs::path& cache) {
    make_parent_folders(cache);
    if (mkdir(cache.c_str(), S_IRWXU) != 0 && errno != EEXIST)
      fail_system("cannot make the folder", cache.string());
    return cache;
  }

  Descriptor folder_;
};

class CacheEntry {
 public:
  CacheEntry(const std::string& name, Precision precision, const LoadOptions& options, const fs::path& cache)
      : name_(name),
        precision_(precision),
        options_(options),
        original_(find_model(name, options)),
        stem_(stem_of(name, precision, options)),
        state_(state_of(original_)),
        path_(cache / fmt::format("{}{:016x}.bin", stem_, state_)) {
    options_.refresh = false;  // finding the model did that
  }

  Model load() const {
    if (std::optional<Model> model = open_if_intact()) return *std::move(model);
    std::optional<Model> original = load_original(name_, precision_, options_);
    if (original->precision != name_of(Precision::exact)) return *std::move(original);

    const CacheLock lock = with_advice([&] { return CacheLock(path_.parent_path()); });
    if (std::optional<Model> model = open_if_intact()) return *std::move(model);
    remove_outdated();
    convert(*original);
    original.reset();
    return open();
  }

 private:
  template <class Work>
  static std::invoke_result_t<Work> with_advice(Work work) {
    try {
      return work();
    } catch (const Error& error) {
      fail(
          "{}\nConverted models are kept there. Set ATTN_RUN_CACHE to a folder with room that you can write "
          "to.",
          error.what());
    }
  }

  Model open() const {
    Model model = load_model(path_, options_.for_another_model());
    model.name = original_.name;
    model.files.insert(model.files.end(), original_.files.begin(), original_.files.end());
    return model;
  }

  std::optional<Model> open_if_intact() const {
    if (std::error_code absent; !fs::exists(path_, absent)) return std::nullopt;
    try {
      return open();
    } catch (const Error& error) {
      spdlog::debug("the cached model cannot be used: {}", error.what());
      return std::nullopt;
    }
  }

  void remove_outdated() const {
    std::error_code ignored;
    for (const fs::directory_entry& file : fs::directory_iterator(path_.parent_path(), ignored)) {
      if (file.path().filename().string().starts_with(stem_) && file.path() != path_)
        fs::remove(file, ignored);
    }
    remove_abandoned_drafts(path_.parent_path());
  }

  void convert(const Model& original) const {
    with_advice([&] { const OutputFile trial(path_); });
    spdlog::info("converting {} to {}, to keep in {}", printable(original_.name), name_of(precision_),
                 printable(path_.parent_path().string()));
    const Conversion conversion = convert_model(original, precision_, options_.compute, options_.progress);
    if (state_of(find_model(name_, options_)) != state_)
      fail("{} changed while it was converted. Run the command again.", printable(name_));
    with_advice([&] {
      OutputFile file(path_);
      save_model(conversion.model, file);
      file.commit();
    });
    log_conversion(conversion);
  }

  std::string name_;
  Precision precision_;
  LoadOptions options_;
  ModelFiles original_;
  std::string stem_;
  uint64_t state_;
  fs::path path_;
};

}  // namespace

fs::path conversion_cache() {
  return path_variable({"ATTN_RUN_CACHE"}, path_variable({"XDG_CACHE_HOME"}, "~/.cache") / "attn-run");
}

Model load_model_as(const std::string& name, Precision precision, const LoadOptions& options,
                    const fs::path& cache) {
  if (precision == Precision::exact) return load_original(name, precision, options);
  return CacheEntry(name, precision, options, (cache / "").parent_path()).load();
}

std::optional<double> seconds_that_q8_would_save(double elapsed, std::optional<double> fraction) {
  constexpr double first_estimate = 3;  // seconds
  constexpr double long_run = 20;
  const double total = fraction > 0 ? elapsed / *fraction : elapsed;
  if (elapsed < first_estimate || total < long_run) return std::nullopt;
  return total / 2;  // the least that docs/performance.md shows
}

}  // namespace attn_run

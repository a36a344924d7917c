// attn_run._core, whose types are in attn_run/_core.pyi. This is the only file that knows of Python.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "attn_run/engine/score_job.h"
#include "attn_run/engine/text_job.h"
#include "core/keywords.h"
#include "core/relay.h"
#include "core/session.h"

namespace attn_run::python {
namespace {

namespace nb = nanobind;

// Before 3.14, Python ends a daemon thread that asks for the GIL during exit by unwinding its stack. That
// would abort the process, so the thread sleeps instead, as it does from 3.14 on.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      while (true) pause();
    }
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

constexpr nb::call_guard<ReleasedGil> without_gil;

// A message may quote a file's name, and a model may write half a character.
nb::str to_text(std::string_view bytes) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

void raise_error(const std::exception_ptr& thrown, void* /*payload*/) {
  const auto raise = [](std::string_view message, const std::string& field) {
    const nb::object type = nb::module_::import_("attn_run").attr("Error");
    PyErr_SetObject(type.ptr(), type(to_text(message), field.empty() ? nb::none() : nb::cast(field)).ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise(error.what(), error.field());
  } catch (const std::system_error& error) {
    raise(error.what(), "");
  }
}

void bind_keywords(nb::module_& module) {
  module.def("model_keywords", model_keywords);
  module.def("attention_keywords", attention_keywords);
  module.def("request_keywords", request_keywords);
  module.def("check_keyword", check_keyword);
  module.def("check_request", [](const std::string& keywords) { read_request(keywords); });
  module.attr("prompt_fields") = std::vector<std::string>(prompt_fields.begin(), prompt_fields.end());
  module.attr("score_forms") = std::vector(score_forms.begin(), score_forms.end());
}

void bind_work(nb::module_& module) {
  using Array = nb::ndarray<nb::numpy, float>;
  nb::class_<Floats>(module, "Floats")
      .def(
          "array", [](Floats& floats) { return Array(floats.values.data(), {floats.values.size()}); },
          nb::rv_policy::reference_internal);
  nb::class_<Chore>(module, "Chore")
      .def("wait", &Chore::wait, without_gil)
      .def("progress", &Chore::progress)
      .def("cancel", &Chore::cancel)
      .def("take", &Chore::take);
  nb::class_<Look>(module, "Look")
      .def("header", &Look::header)
      .def("weigh", &Look::weigh)
      .def("save", &Look::save);
  nb::class_<Ticket>(module, "Ticket")
      .def("is_ready", [](const Ticket& ticket) { return ticket.wait(0); })
      .def("wait", &Ticket::wait, without_gil)
      .def("take_piece",
           [](Ticket& ticket) {
             const auto piece = ticket.take_piece();
             return piece ? std::optional(to_text(*piece)) : std::nullopt;
           })
      .def("cancel", &Ticket::cancel)
      .def("result", [](const Ticket& ticket) { return ticket.result(); })
      .def("vectors", [](const Ticket& ticket) { return ticket.vectors(); })
      .def("look", [](const Ticket& ticket) { return ticket.look(); });
}

void bind_hooks(nb::module_& module) {
  nb::class_<Relay::Visit>(module, "Visit")
      .def_ro("list_index", &Relay::Visit::list)
      .def_ro("site", &Relay::Visit::site)
      .def_ro("layer", &Relay::Visit::layer)
      .def_ro("positions", &Relay::Visit::positions)
      .def_ro("values", &Relay::Visit::values);
  nb::class_<Relay>(module, "Relay")
      .def(nb::init<std::shared_ptr<const Session>, const std::vector<std::string>&>())
      .def("advance", &Relay::advance, without_gil)
      .def("is_stepping", &Relay::is_stepping)
      .def("close", &Relay::close)
      .def("read", &Relay::read, without_gil)
      .def("has_read", &Relay::has_read)
      .def("header", &Relay::header)
      .def("logits", &Relay::logits);
  module.def("look_through_lens", look_through_lens);
}

void bind_session(nb::module_& module) {
  nb::class_<TextReader>(module, "TextReader").def("dimensions", [](const TextReader& reader) {
    return reader.pipeline().dimensions;
  });
  nb::class_<Session>(module, "Session")
      .def_static("open", &Session::open)
      .def("was_forked", &Session::was_forked)
      .def("reopen", &Session::reopen)
      .def("describe", &Session::describe, without_gil)
      .def("batch_size", &Session::batch_size)
      .def("wants_jobs", &Session::wants_jobs)
      .def("running", &Session::running)
      .def("reranks", &Session::reranks)
      .def("text_reader", &Session::text_reader, nb::arg("keywords"), nb::arg("embeds"))
      .def("read_texts", &Session::read_texts, nb::arg("reader"), nb::arg("rows"), nb::arg("first").none(),
           without_gil)
      .def("cite", &Session::cite, nb::arg("keywords"), nb::arg("cite_keywords"), nb::arg("row").none(),
           without_gil)
      .def("generate", &Session::generate, nb::arg("keywords"), nb::arg("row").none(), nb::arg("streams"),
           nb::arg("relay").none(), without_gil)
      .def("attend", &Session::attend, without_gil)
      .def("score", &Session::score, nb::arg("row"), nb::arg("bos").none(), nb::arg("truncate"),
           nb::arg("allow_special"), without_gil);
}

}  // namespace
}  // namespace attn_run::python

NB_MODULE(_core, module) {
  using namespace attn_run::python;
  nanobind::set_leak_warnings(false);  // a daemon thread's objects outlive the interpreter
  nanobind::register_exception_translator(raise_error);
  collect_log();
  Py_AtExit(stop_background);
  module.attr("version") = ATTN_RUN_VERSION;
  module.def("take_log", take_log);
  bind_keywords(module);
  bind_work(module);
  bind_session(module);
  bind_hooks(module);
}

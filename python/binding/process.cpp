#include "binding/process.h"

#include <atomic>
#include <chrono>
#include <exception>

#include "binding/company.h"
#include "binding/errors.h"
#include "binding/gil.h"
#include "support/compilation.h"
#include "support/embedder.h"
#include "support/wait.h"

/// OpenMP 5's, from the runtime that PyTorch has loaded.
extern "C" [[gnu::weak]] int omp_pause_resource_all(int kind);

namespace fusee::binding {
namespace {

using Clock = std::chrono::steady_clock;

/// A look takes the GIL, which a busy thread gives up only after 5 ms.
constexpr std::chrono::milliseconds kTimeBetweenLooks(100);
/// The traced function may be waiting for the thread that forks.
constexpr std::chrono::seconds kPatienceOfFork(2);
constexpr int kOmpPauseSoft = 1;

/// The only one that handles signals.
std::atomic<unsigned long> main_thread = 0;
std::atomic<bool> is_interrupt_held = false;

bool is_main_thread() { return PyThread_get_thread_ident() == main_thread; }

class Python final : public Embedder {
 public:
  bool is_interrupt(const std::exception& error) const override {
    const auto* of_pybind = dynamic_cast<const py::error_already_set*>(&error);
    const auto* of_torch = dynamic_cast<const python_error*>(&error);
    if (!of_pybind && !of_torch) return false;
    const py::gil_scoped_acquire acquire;
    PyObject* type = of_pybind ? of_pybind->type().ptr() : (of_torch->type ? of_torch->type : PyErr_Occurred());
    return type && !PyErr_GivenExceptionMatches(type, PyExc_Exception);
  }

  void check_for_interrupt() const override {
    static Clock::time_point last_look;
    if (!is_main_thread() || Clock::now() - last_look < kTimeBetweenLooks) return;
    last_look = Clock::now();
    const py::gil_scoped_acquire acquire;
    // A handler of the user's own has to wait: it might call the function that is being compiled.
    const py::module_ signals = py::module_::import("_signal");
    if (!signals.attr("getsignal")(SIGINT).is(signals.attr("default_int_handler")) || !PyOS_InterruptOccurred()) return;
    PyErr_SetNone(PyExc_KeyboardInterrupt);
    throw py::error_already_set();
  }

  [[noreturn]] void raise_in_backward(const Error& error) const override {
    const py::gil_scoped_acquire acquire;
    py::set_error(error_class(), error.what());
    python_error raised;
    raised.persist();
    throw std::move(raised);
  }
};

void before_fork() {
  without_gil([] {
    wait_until([] { return !Company::is_tracing_elsewhere(); }, kPatienceOfFork);
    Compilation::pause_all();
  });
  // Compiling starts OpenMP's threads even where eager would not. A child would wait for them forever.
  if (omp_pause_resource_all) omp_pause_resource_all(kOmpPauseSoft);
}

void after_fork_in_child() {
  main_thread = PyThread_get_thread_ident();
  Compilation::forget_all();
}

/// The unwinding that gil.h tells of aborts the process if it begins in a destructor, as when a trace drops a tensor.
void before_exit() {
  static std::terminate_handler usual = nullptr;
  usual = std::set_terminate([] {
    if (Company::has_this_thread_traced() && !is_main_thread()) sleep_through_exit();
    usual();
  });
}

}  // namespace

void join_interpreter() {
  main_thread = py::module_::import("threading").attr("main_thread")().attr("ident").cast<unsigned long>();
  Embedder::install(*std::make_unique<Python>().release());
  py::module_::import("os").attr("register_at_fork")(
      py::arg("before") = py::cpp_function(before_fork),
      py::arg("after_in_parent") = py::cpp_function(Compilation::resume_all),
      py::arg("after_in_child") = py::cpp_function(after_fork_in_child));
  py::module_::import("atexit").attr("register")(py::cpp_function(before_exit));
  // A daemon thread may be compiling, with statics that are about to be destroyed.
  Py_AtExit(Compilation::pause_all);
}

HeldInterrupt::HeldInterrupt() {
  if (!is_main_thread()) return;
  struct sigaction hold{};
  hold.sa_handler = [](int) { is_interrupt_held = true; };
  sigaction(SIGINT, &hold, &before_.emplace());
  if (PyOS_InterruptOccurred()) is_interrupt_held = true;
}

HeldInterrupt::~HeldInterrupt() {
  if (!before_) return;
  sigaction(SIGINT, &*before_, nullptr);
  if (is_interrupt_held.exchange(false)) raise(SIGINT);
}

}  // namespace fusee::binding

// What other threads do while a call is traced. They share its Python state, and may be tracing too.
#pragma once

#include <ctime>
#include <string>
#include <unordered_set>
#include <vector>

#include "state/snapshot.h"

namespace fusee::binding {

/// Why a trace is refused that cannot tell its own writes to an instance of `class_name` from another thread's.
std::string shares_state(std::string_view class_name);

/// The other Python threads, as they are when it is made. That needs the GIL.
class Bystanders {
 public:
  Bystanders();

  /// Whether any has had CPU time since.
  bool have_run() const;

 private:
  struct Reading {
    clockid_t clock;
    timespec time;
  };

  std::vector<Reading> readings_;
};

/// Lives as long as a traced call. Needs the GIL, except where it says otherwise.
class Company {
 public:
  Company();
  ~Company();
  Company(const Company&) = delete;
  Company& operator=(const Company&) = delete;

  /// Whether another thread is in a traced call. It needs no GIL.
  static bool is_tracing_elsewhere();
  /// Nor does this.
  static bool has_this_thread_traced();

  /// Whether this trace may put stand-ins into `owner`. False if another has, since this one began.
  bool claim(PyObject* owner);
  /// Whether the function may have found another trace's stand-ins.
  bool has_intruded_on(const state::Snapshot& snapshot) const;

  const Bystanders& bystanders() const { return bystanders_; }

 private:
  Bystanders bystanders_;
  std::unordered_set<PyObject*> claimed_;
  /// Only compared, as they may be gone.
  std::unordered_set<PyObject*> claimed_by_others_;
};

}  // namespace fusee::binding

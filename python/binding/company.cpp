#include "binding/company.h"

#include <c10/util/StringUtil.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>

namespace fusee::binding {
namespace {

/// The GIL guards it. It is never destroyed, as daemon threads may outlive any static.
std::vector<Company*>& companies() {
  static auto& all = *std::make_unique<std::vector<Company*>>().release();
  return all;
}

std::atomic<int> traced_calls = 0;
thread_local int own_traced_calls = 0;
thread_local bool has_traced = false;

/// Zero once the thread has ended.
timespec time_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time;
}

}  // namespace

std::string shares_state(std::string_view class_name) {
  return c10::str("reaches a Python ", class_name, " that other threads may have changed whenever it was traced. ",
                  "Call it before they start, or keep what they change in another object.");
}

Bystanders::Bystanders() {
  for (PyThreadState* thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); thread;
       thread = PyThreadState_Next(thread)) {
    clockid_t clock = 0;
    if (thread->thread_id == PyThread_get_thread_ident() || thread->thread_id == 0) continue;
    if (pthread_getcpuclockid(thread->thread_id, &clock) == 0) readings_.push_back({clock, time_on(clock)});
  }
}

bool Bystanders::have_run() const {
  return std::ranges::any_of(readings_, [](const Reading& reading) {
    const timespec now = time_on(reading.clock);
    return now.tv_sec != reading.time.tv_sec || now.tv_nsec != reading.time.tv_nsec;
  });
}

Company::Company() {
  for (const Company* other : companies()) claimed_by_others_.insert(other->claimed_.begin(), other->claimed_.end());
  companies().push_back(this);
  ++traced_calls;
  ++own_traced_calls;
  has_traced = true;
}

Company::~Company() {
  std::erase(companies(), this);
  --traced_calls;
  --own_traced_calls;
}

bool Company::is_tracing_elsewhere() { return traced_calls > own_traced_calls; }

bool Company::has_this_thread_traced() { return has_traced; }

bool Company::claim(PyObject* owner) {
  if (claimed_by_others_.contains(owner)) return false;
  claimed_.insert(owner);
  for (Company* other : companies()) {
    if (other != this) other->claimed_by_others_.insert(owner);
  }
  return true;
}

bool Company::has_intruded_on(const state::Snapshot& snapshot) const {
  return !claimed_by_others_.empty() && std::ranges::any_of(snapshot.records(), [&](const state::Record& record) {
    return claimed_by_others_.contains(record.object.ptr());
  });
}

}  // namespace fusee::binding

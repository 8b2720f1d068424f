#include "api/turns.h"

#include <unistd.h>

#include "support/embedder.h"
#include "support/wait.h"

namespace fusee::api {
namespace {

constexpr std::chrono::seconds kPatience(2);

}  // namespace

Turns::Turn Turns::take(int seen) {
  if (const pid_t process = getpid(); holder_.exchange(process) == process) return nullptr;
  if (count() != seen) {
    holder_ = 0;
    return nullptr;
  }
  deadline_ = Clock::now() + kPatience;
  return Turn(this);
}

void Turns::begin_compiling() { deadline_ = Clock::time_point::max(); }

void Turns::End::operator()(Turns* turns) const {
  turns->deadline_ = Clock::time_point::max();
  ++turns->ended_;
  turns->holder_ = 0;
}

bool Turns::wait(int seen) const {
  bool is_overdue = false;
  wait_until([&] {
    Embedder::current().check_for_interrupt();
    if (count() != seen || holder_ == 0) return true;
    is_overdue = Clock::now() > deadline_.load();
    return is_overdue;
  });
  return !is_overdue;
}

}  // namespace fusee::api

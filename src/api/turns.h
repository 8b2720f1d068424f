// One thread at a time traces a function. The others wait, as that trace is likely to answer their calls too.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <memory>

namespace fusee::api {

/// Safe for many threads at once, and across a fork.
class Turns {
  struct End {
    void operator()(Turns* turns) const;
  };

 public:
  /// The turn lasts as long as it does.
  using Turn = std::unique_ptr<Turns, End>;

  /// How many have ended. A call reads it before it looks for a variant.
  int count() const { return ended_.load(std::memory_order_acquire); }
  /// Null if another thread has the turn, or has had one since the count was `seen`. It never blocks.
  Turn take(int seen);
  /// The function has returned, so the rest of this turn waits for no other thread.
  void begin_compiling();

  /// Waits for the end of the turn that `take` met. False once the function has run under trace for so long that it may
  /// be waiting for this very thread. Ctrl-C ends it with an exception.
  bool wait(int seen) const;

 private:
  using Clock = std::chrono::steady_clock;

  /// The process of the thread that has the turn, or 0. A forked child has lost that thread.
  std::atomic<pid_t> holder_ = 0;
  std::atomic<Clock::time_point> deadline_ = Clock::time_point::max();
  std::atomic<int> ended_ = 0;
};

}  // namespace fusee::api

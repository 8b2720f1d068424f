// Whether a trace can be trusted, and if not, why.
#pragma once

#include <fusee/error.h>

#include <functional>
#include <new>
#include <string>
#include <string_view>
#include <utility>

namespace fusee::tracing {

/// The function did something that cannot be recorded. The text is a deed: what follows a subject, as in
/// "uses a sparse tensor. Make it dense."
class Untraceable : public Error {
 public:
  using Error::Error;
};

/// A deed with its subject: the user's line where it is known.
inline std::string blame(const std::string& location, std::string_view deed) {
  return (location.empty() ? "it" : location) + " " + std::string(deed);
}

inline constexpr std::string_view kOutOfMemory = "runs out of memory whenever it is traced.";

class Verdict {
 public:
  /// Gives the user's current line. Empty outside the function, and where the entrance cannot tell.
  std::function<std::string()> locate;

  std::string location() const { return locate ? locate() : std::string(); }

  /// The first reason is kept. Recording goes on, so that the trace can still be shown.
  void refuse(std::string reason) {
    if (!is_refused()) reason_ = std::move(reason);
  }
  void refuse_for(std::string_view deed) {
    if (!is_refused()) reason_ = blame(location(), deed);
  }
  /// For what may not be the function's own doing, or may not happen again.
  void refuse_for_now(std::string_view deed) {
    if (!is_refused()) may_pass_ = true;
    refuse_for(deed);
  }
  /// Refuses, and stops the recording.
  void abandon_for(std::string_view deed) {
    refuse_for(deed);
    abandoned_ = true;
  }

  /// Runs `work` unless the recording has stopped, and stops it if `work` throws Untraceable. True if it went well.
  template <typename Work>
  bool attempt(const Work& work) {
    try {
      if (!abandoned_) work();
    } catch (const Untraceable& error) {
      abandon_for(error.what());
    } catch (const std::bad_alloc&) {
      // The function may catch it and go on, with a step half recorded.
      abandoned_ = true;
      refuse_for_now(kOutOfMemory);
      throw;
    }
    return !abandoned_;
  }

  bool is_refused() const { return !reason_.empty(); }
  bool may_pass() const { return may_pass_; }
  bool is_abandoned() const { return abandoned_; }
  const std::string& reason() const { return reason_; }

 private:
  std::string reason_;
  bool may_pass_ = false;
  bool abandoned_ = false;
};

}  // namespace fusee::tracing

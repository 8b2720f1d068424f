// Before autograd adds a gradient to another, it asks whether that one has a storage, and then whether it shares it. A
// hook that reads a gradient's memory begins in the same way. Only the addition that follows tells them apart.
#pragma once

#include <optional>
#include <string>

#include "trace/recording.h"
#include "trace/verdict.h"

namespace fusee::tracing {

/// Withholds the refusal for a raw access in a backward pass, and drops it if the access turns out to be autograd's.
class AccumulationWatch {
 public:
  explicit AccumulationWatch(Verdict& verdict) : verdict_(&verdict) {}
  ~AccumulationWatch() { refuse(); }
  AccumulationWatch(const AccumulationWatch&) = delete;
  AccumulationWatch& operator=(const AccumulationWatch&) = delete;

  /// `deed` is what the function is refused for, unless this is autograd's first question.
  void suspect(AliasId alias, std::string_view deed);
  /// Whether an access to the storage can be its second.
  bool excuses_storage_access(AliasId alias);
  /// For each operand of each step.
  void on_operand(AliasId alias);

 private:
  struct Suspicion {
    AliasId alias = kNoAlias;
    std::string reason;
    bool has_asked_for_storage = false;
  };

  void refuse();

  Verdict* verdict_;
  std::optional<Suspicion> suspicion_;
};

}  // namespace fusee::tracing

// One variant of a loaded function: admits a call or says why not, and runs it.
#pragma once

#include "api/programs.h"
#include "api/saved/admission.h"
#include "store/saved.h"

namespace fusee::api {

/// Safe for many threads at once.
class LoadedVariant {
 public:
  /// `function`, `variant` and `frozen` must outlive it. Compiles nothing yet.
  LoadedVariant(const store::Saved& function, const store::Variant& variant, driver::Frozen& frozen);

  /// For a call that was admitted. If it is done, `call` has the results, and the numbers that the call gives.
  runtime::Outcome run(Host& host, store::Filling& call, runtime::Arena& arena);
  /// Likewise on ATen, for a run that failed or was unfit: the error is then ATen's own. False on a miss.
  bool interpret(Host& host, store::Filling& call) const;

  const Programs& programs() const { return programs_; }

  const store::Variant& saved;
  const runtime::Boundary boundary;
  const Admission admission;

 private:
  void leave(store::Filling& call) const;

  /// Null unless the function is frozen.
  driver::Frozen* frozen_;
  std::vector<int> written_;
  Programs programs_;
};

}  // namespace fusee::api

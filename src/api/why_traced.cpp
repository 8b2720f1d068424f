#include "api/why_traced.h"

#include "api/mismatch.h"

namespace fusee::api {
namespace {

/// A function that takes turns between training and evaluation is traced for a new size, and not for the other mode.
int closeness(runtime::Mismatch mismatch) {
  using Cause = runtime::Mismatch::Cause;
  switch (mismatch.cause) {
    case Cause::None: return 0;
    case Cause::Signature: return 1;
    case Cause::Modes:
    case Cause::Kind: return 2;
    case Cause::Condition: return 4;
    default: return 3;
  }
}

}  // namespace

std::string tell_closest_difference(Invocation& call, const VariantList<CompiledVariant>& compiled,
                                    const VariantList<EagerVariant>& eager) {
  struct Closest {
    Rejection rejection;
    const Signature* signature = nullptr;
    const runtime::Boundary* boundary = nullptr;
    const sym::Scope* scope = nullptr;
  } closest;
  // Of those that are equally close, the latest wins.
  const auto consider = [&](const Signature& signature, const runtime::Boundary& boundary, const sym::Scope* scope) {
    Rejection rejection;
    rejection.mismatch = admit(call, signature, boundary, rejection.inputs, rejection.words);
    if (rejection.mismatch && closeness(rejection.mismatch) >= closeness(closest.rejection.mismatch))
      closest = {std::move(rejection), &signature, &boundary, scope};
  };

  std::vector<runtime::Boundary> likenesses(eager.size());
  for (int index = 0; index < std::ssize(likenesses); ++index) {
    likenesses[index].guards = eager[index].likeness;
    consider(*eager[index].signature, likenesses[index], nullptr);
  }
  for (int index = 0; index < compiled.size(); ++index) {
    const CompiledVariant& variant = compiled[index];
    consider(*variant.signature, variant.boundary, variant.all_programs().front()->graph().scope.get());
  }
  return closest.signature
             ? tell_mismatch(closest.rejection, call, *closest.signature, *closest.boundary, closest.scope)
             : "";
}

}  // namespace fusee::api

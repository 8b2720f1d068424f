// What the tests of the C++ API share.
#pragma once

#include <ATen/ATen.h>
#include <fusee/options.h>
#include <gmock/gmock.h>

#include <string>
#include <vector>

namespace fusee::api_test {

inline constexpr Options kStrictly{.dynamic = {}, .strict = true, .verify = true};

MATCHER_P(IsCloseTo, want, "") { return arg.sizes() == want.sizes() && at::allclose(arg, want, 1e-5, 1e-6); }

MATCHER_P3(Counted, traces, compiled, eager, "") {
  *result_listener << arg.traces << " traces, " << arg.compiled_calls << " compiled, " << arg.eager_calls << " eager";
  return arg.traces == traces && arg.compiled_calls == compiled && arg.eager_calls == eager;
}

/// Collects this thread's warnings while it lives.
class Warnings : c10::WarningHandler {
 public:
  std::vector<std::string> messages;

 private:
  void process(const c10::Warning& warning) override { messages.push_back(warning.msg()); }

  c10::WarningUtils::WarningHandlerGuard guard_{this};
};

}  // namespace fusee::api_test

// The dispatcher does not see a generator being seeded or restored, so its state is compared around each draw.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/MT19937RNGEngine.h>
#include <c10/util/FunctionRef.h>

#include <functional>
#include <optional>
#include <utility>
#include <vector>

namespace fusee::tracing {

/// All that a generator's next numbers depend on.
struct GeneratorState {
  at::mt19937_data_pod engine{};
  /// Normal numbers are made in pairs.
  std::optional<float> spare_float;
  std::optional<double> spare_double;
};

/// For CPU generators only.
class GeneratorWatch {
 public:
  struct Draw {
    /// Whether it left the generator as it was.
    bool is_empty = false;
    /// The step that has drawn the same numbers before.
    std::optional<size_t> repeats;
  };

  /// For a backward pass that the function did not ask for. Once it is over, the generators are as they were.
  class Rehearsal {
   public:
    explicit Rehearsal(GeneratorWatch& watch);
    ~Rehearsal();
    Rehearsal(const Rehearsal&) = delete;
    Rehearsal& operator=(const Rehearsal&) = delete;

   private:
    GeneratorWatch* watch_;
  };

  /// Watches the default generator and `others`, until it is stopped. `has_company` tells whether other threads have
  /// run meanwhile. If so, a generator that has only moved on is taken to have been drawn from by them.
  GeneratorWatch(const std::vector<at::Generator>& others, std::function<bool()> has_company);
  ~GeneratorWatch() { stop(); }
  GeneratorWatch(const GeneratorWatch&) = delete;
  GeneratorWatch& operator=(const GeneratorWatch&) = delete;

  /// Around an operator that may draw. An undefined generator means the default one; the recording keeps one handle
  /// on any other.
  void before_draw(const at::Generator& generator);
  /// Going back to the state that an earlier step began with is no jump if this step `is_like` that one, and the
  /// generator returns to where the last new draw left it.
  Draw after_draw(const at::Generator& generator, size_t step, c10::function_ref<bool(size_t earlier)> is_like);
  void stop();

  /// Whether a replay would draw other numbers than the function, or leave a generator in another state.
  bool saw_jump() const;
  /// Whether the function drew from a generator that nobody else has, and so made it itself.
  bool saw_private_generator() const;
  /// Those first met at a draw, which the function may have seeded before it.
  std::vector<at::Generator> latecomers() const;

 private:
  struct Start {
    GeneratorState state;
    size_t step = 0;
  };
  struct Entry {
    at::Generator generator;
    /// Where the last new draw left it.
    GeneratorState expected;
    GeneratorState before_draw;
    std::optional<GeneratorState> before_rehearsal;
    /// Of the new draws so far.
    std::vector<Start> starts;
    size_t handles = 1;
    bool is_late = false;
    bool seeded = false;
    /// From where it was expected to where it was found.
    std::vector<std::pair<at::mt19937_data_pod, at::mt19937_data_pod>> moves;

    void compare(const GeneratorState& now);
    void begin_rehearsal();
  };

  Entry& start(const at::Generator& generator);
  Entry& entry_of(const at::Generator& generator);

  std::function<bool()> has_company_;
  std::vector<Entry> entries_;
  bool is_rehearsing_ = false;
  bool stopped_ = false;
};

}  // namespace fusee::tracing

// The dispatcher does not see a generator being seeded or restored, so its state is compared around each draw.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/MT19937RNGEngine.h>

#include <vector>

namespace fusee::tracing {

/// For CPU generators only.
class GeneratorWatch {
 public:
  /// Watches the default generator and `others`, until it is stopped.
  explicit GeneratorWatch(const std::vector<at::Generator>& others);
  ~GeneratorWatch() { stop(); }
  GeneratorWatch(const GeneratorWatch&) = delete;
  GeneratorWatch& operator=(const GeneratorWatch&) = delete;

  /// Around an operator that may draw. An undefined generator means the default one; the recording keeps one handle
  /// on any other.
  void before_draw(const at::Generator& generator);
  void after_draw(const at::Generator& generator);
  void stop();

  /// Whether a replay would draw other numbers than the function, or leave a generator in another state. Another
  /// thread's draws look like that too, but matter only to a function that draws.
  bool saw_jump() const;
  /// Whether the function drew from a generator that nobody else has, and so made it itself.
  bool saw_private_generator() const;
  /// Those first met at a draw, which the function may have seeded before it.
  std::vector<at::Generator> latecomers() const;

 private:
  struct Entry {
    at::Generator generator;
    at::mt19937_data_pod expected{};
    size_t handles = 1;
    bool is_late = false;
    bool drew = false;
    bool moved = false;
    bool seeded = false;

    void compare();
  };

  Entry& start(const at::Generator& generator);
  Entry& entry_of(const at::Generator& generator);

  std::vector<Entry> entries_;
  bool stopped_ = false;
};

}  // namespace fusee::tracing

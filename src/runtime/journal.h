// A collective cannot be undone, and the other processes take part in it once. But this one may need several attempts
// at a call: a program misses a guard, so another is tried, then a new trace, then eager. So a collective leaves its
// results here, and later attempts take them in the place of communicating. That is sound because a program checks each
// guard before the collectives that follow it: up to its last collective, it did what eager would have done.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <exception>
#include <span>
#include <string>
#include <vector>

namespace fusee::runtime {

/// Lives for one call. The static functions concern this thread's innermost journal, and do without if there is none.
class Journal {
 public:
  Journal();
  ~Journal();
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;

  /// How many collectives the present attempt has passed.
  static size_t position();
  static void rewind(size_t position);
  /// Whether an earlier attempt has got further than the present one.
  static bool is_ahead();

  /// Runs `communicate`, which fills `written`, unless an earlier attempt has. Its exception is repeated too.
  static void run_once(const std::string& name, std::span<const at::Tensor> written,
                       c10::function_ref<void()> communicate);

 private:
  struct Entry {
    std::string name;
    std::vector<at::Tensor> results;
    std::exception_ptr error;

    void repeat(const std::string& asked, std::span<const at::Tensor> written) const;
  };

  Journal* outer_;
  std::vector<Entry> entries_;
  size_t position_ = 0;
};

}  // namespace fusee::runtime

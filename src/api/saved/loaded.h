// A function that was read from a file. It has the variants that were saved, and can make no others.
#pragma once

#include <fusee/options.h>

#include <atomic>
#include <deque>
#include <filesystem>
#include <shared_mutex>

#include "api/saved/loaded_variant.h"
#include "runtime/arena.h"

namespace fusee::api {

/// Safe to call from many threads at once. Its functions throw fusee::Error with whole messages.
class Loaded {
 public:
  /// An error says that `path` cannot be loaded, and why.
  static std::unique_ptr<Loaded> from(const std::filesystem::path& path);
  explicit Loaded(store::Saved saved);

  /// The last of the arguments have `keywords`.
  Value operator()(Host& host, std::vector<Value> arguments, std::span<const std::string> keywords);

  const std::string& name() const { return saved_.name; }
  const store::ParameterNames& parameters() const { return saved_.parameters; }
  Stats stats() const;

  /// The tensors are its own, and no copies.
  std::vector<store::Cell> state() const;
  void set_state(const std::string& name, Value value);
  /// With the state as it is now.
  store::Saved saved() const;

 private:
  bool admits(const LoadedVariant& variant, const Admission::Call& call, store::Filling& filling) const;
  /// False if the data leads down another path.
  bool answer_by(LoadedVariant& variant, Host& host, store::Filling& filling);
  Value conclude(const store::Variant& variant, const store::Filling& filling);
  [[noreturn]] void refuse(const Admission::Call& call) const;

  /// Guards the values in the state while a call gathers or replaces them, and not while it runs.
  mutable std::shared_mutex mutex_;
  store::Saved saved_;
  driver::Frozen frozen_;
  runtime::Arena arena_;
  std::deque<LoadedVariant> variants_;
  std::atomic<int64_t> compiled_calls_ = 0;
  std::atomic<int64_t> eager_calls_ = 0;
  std::atomic<bool> has_warned_ = false;
};

}  // namespace fusee::api

// The part of the C++ API that knows no argument types, and lives in the library.
#pragma once

#include <c10/util/FunctionRef.h>
#include <fusee/detail/flat.h>
#include <fusee/options.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace fusee::api {
class Function;
class Traced;
}  // namespace fusee::api

namespace fusee::detail {

/// Whether this thread is in the code of a C++ function that is being traced.
bool is_in_trace();

/// One call. It keeps the result.
class Call {
 public:
  /// Shown the arguments as the function left them, and its result. Gives whether those arguments have changed.
  using Observer = c10::function_ref<bool(const Flat& arguments, const Flat& result)>;

  /// The arguments, then their types and the state of a module.
  Flat arguments;

  virtual void run() = 0;
  /// Runs the function on other tensors and numbers. The result is not kept.
  virtual void run_on(Reader arguments, Observer observe) = 0;
  virtual void set_result(Reader result) = 0;
  /// Whatever `arguments` has the address of, which must not be reused while a trace lives.
  virtual std::shared_ptr<void> addressed() const = 0;

 protected:
  ~Call() = default;
};

class FunctionCore {
 public:
  FunctionCore(std::string name, Options options);

  void operator()(Call& call) const;
  Stats stats() const;
  std::string explain() const;
  /// `module_tree` is as it now ends the arguments of a call. The tensors that `names` has are saved under those.
  void save(const std::filesystem::path& path, const Flat& module_tree,
            const std::vector<std::pair<std::string, at::Tensor>>& names) const;

 private:
  std::shared_ptr<api::Function> function_;
};

class TracedCore {
 public:
  TracedCore(std::string name, Call& call);

  void operator()(Call& call) const;
  std::string str() const;
  std::vector<std::string> ops() const;

 private:
  std::shared_ptr<const api::Traced> traced_;
};

}  // namespace fusee::detail

// Saves a compiled function with its weights, and runs it in a program that has neither its source nor Python.
//
//   fusee::save(f, "model.fusee");
//   auto g = fusee::load("model.fusee");
//   at::Tensor y = g(x, 0.5);
#pragma once

#include <fusee/options.h>
#include <fusee/value.h>

#include <filesystem>
#include <map>
#include <memory>

namespace fusee {

namespace api {
class Loaded;
}

/// Safe to call from many threads at once. Copies share their state, code and statistics.
class Loaded {
 public:
  using Keywords = std::vector<std::pair<std::string, Value>>;

  /// Compiles on the first call of each kind. Throws fusee::Error, with the condition, if no saved trace fits.
  template <typename... Args>
  Value operator()(const Args&... args) const {
    std::vector<Value> arguments;
    arguments.reserve(sizeof...(Args));
    (arguments.emplace_back(args), ...);
    return call(std::move(arguments));
  }
  Value call(std::vector<Value> arguments, Keywords keywords = {}) const;

  /// The weights and numbers that last from call to call, by name. The tensors are its own, and no copies.
  std::map<std::string, Value> state() const;
  /// Throws fusee::Error if the state has no such name.
  void set_state(const std::string& name, Value value) const;

  Stats stats() const;

 private:
  friend Loaded load(const std::filesystem::path& path);
  friend void save(const Loaded& function, const std::filesystem::path& path);

  explicit Loaded(std::shared_ptr<api::Loaded> core) : core_(std::move(core)) {}

  std::shared_ptr<api::Loaded> core_;
};

/// Takes a file that was saved from C++ or from Python. Throws fusee::Error with the cause.
Loaded load(const std::filesystem::path& path);

/// With its state as that is now. fusee.h has the same for a compiled function.
void save(const Loaded& function, const std::filesystem::path& path);

}  // namespace fusee

// What the core needs of the language that it is embedded in. The defaults are C++'s.
#pragma once

#include <fusee/error.h>

#include <exception>

namespace fusee {

/// Any thread may call it, with or without the language's own lock.
class Embedder {
 public:
  virtual ~Embedder() = default;

  static const Embedder& current();
  /// A binding does this once, as it is loaded. `embedder` must last as long as the process.
  static void install(const Embedder& embedder);

  /// Whether it is one that nothing may swallow, such as Python's KeyboardInterrupt.
  virtual bool is_interrupt(const std::exception& /*error*/) const { return false; }
  /// Throws an interrupt if the user has pressed Ctrl-C. It is cheap, and runs none of the user's code.
  virtual void check_for_interrupt() const {}
  /// Autograd's engine lets only a language's own exceptions keep their class.
  [[noreturn]] virtual void raise_in_backward(const Error& error) const { throw error; }
};

/// For a handler that has caught `error` and would go on without it.
void rethrow_if_interrupt(const std::exception& error);

/// Such a failure says nothing about the function, and may not come again.
bool is_out_of_memory(const std::exception& error);

}  // namespace fusee

#include "support/embedder.h"

#include <atomic>
#include <new>
#include <string_view>

namespace fusee {
namespace {

std::atomic<const Embedder*> installed_embedder = nullptr;

}  // namespace

const Embedder& Embedder::current() {
  static const Embedder kPlain;
  const Embedder* installed = installed_embedder;
  return installed != nullptr ? *installed : kPlain;
}

void Embedder::install(const Embedder& embedder) { installed_embedder = &embedder; }

void rethrow_if_interrupt(const std::exception& error) {
  if (Embedder::current().is_interrupt(error)) throw;
}

bool is_out_of_memory(const std::exception& error) {
  // PyTorch's CPU allocator and the system say it in words, which also survive a trip through a language.
  const std::string_view text = error.what();
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr || text.starts_with("MemoryError") ||
         text.find("allocate memory") != std::string_view::npos;
}

}  // namespace fusee

#include "codegen/llvm_use.h"

#include <llvm/Support/ErrorHandling.h>
#include <pthread.h>

#include <fusee/error.h>

#include <new>
#include <string>

namespace fusee::codegen {
namespace {

/// Users share it, and a fork takes it alone. Unlike std::shared_mutex, it lets no new user pass a fork that waits.
constexpr pthread_rwlock_t kOpenGate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t gate = kOpenGate;

/// It comes before the library's other initialisers, so that a fork closes the gate last: a thread may hold another
/// lock that a fork takes while it waits here.
[[gnu::constructor(101)]] void watch_forks() {
  pthread_atfork([] { pthread_rwlock_wrlock(&gate); }, [] { pthread_rwlock_unlock(&gate); }, [] { gate = kOpenGate; });
}

[[gnu::constructor]] void throw_on_failure() {
  // This copy of LLVM is hidden in the library, so no other user of LLVM meets these handlers.
  llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { throw std::bad_alloc(); });
  llvm::install_fatal_error_handler(
      [](void*, const char* reason, bool) { throw Error(std::string("LLVM failed: ") + reason); });
}

}  // namespace

LlvmUse::LlvmUse() { pthread_rwlock_rdlock(&gate); }

LlvmUse::~LlvmUse() { pthread_rwlock_unlock(&gate); }

}  // namespace fusee::codegen

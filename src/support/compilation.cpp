#include "support/compilation.h"

#include <atomic>

#include "support/wait.h"

namespace fusee {
namespace {

// Each side counts itself in before it looks at the other, so at least one of them gives way.
std::atomic<int> running_compilations = 0;
std::atomic<int> compilation_pauses = 0;

}  // namespace

Compilation::Compilation() {
  for (++running_compilations; compilation_pauses > 0; ++running_compilations) {
    --running_compilations;
    wait_until([] { return compilation_pauses == 0; });
  }
}

Compilation::~Compilation() { --running_compilations; }

void Compilation::pause_all() {
  ++compilation_pauses;
  wait_until([] { return running_compilations == 0; }, std::chrono::minutes(1));
}

void Compilation::resume_all() { --compilation_pauses; }

void Compilation::forget_all() {
  running_compilations = 0;
  compilation_pauses = 0;
}

}  // namespace fusee

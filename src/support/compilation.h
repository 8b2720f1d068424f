// A compilation takes locks and uses statics. A process that forks or exits must not have one under way.
#pragma once

namespace fusee {

/// Surrounds a compilation and the locks around it. It may block, so the language's lock must not be held.
class Compilation {
 public:
  Compilation();
  ~Compilation();
  Compilation(const Compilation&) = delete;
  Compilation& operator=(const Compilation&) = delete;

  /// Keeps new ones from starting, and waits up to a minute for the others to end.
  static void pause_all();
  static void resume_all();
  /// In the place of `resume_all`, in a forked child.
  static void forget_all();
};

}  // namespace fusee

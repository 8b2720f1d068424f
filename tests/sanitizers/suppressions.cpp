// What ThreadSanitizer reports of libtorch itself, when threads differentiate over one leaf. Eager has the same.

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" const char* __tsan_default_suppressions() {
  // Each thread sets one flag of the leaf's node to true.
  return "race:^torch::autograd::Node::topological_nr\n"
         // Its last owner frees that node, by a count that uninstrumented code keeps.
         "race:^torch::autograd::Node::release_resources\n"
         "race:^torch::autograd::Node::~Node\n"
         "race:^c10::weak_intrusive_ptr<torch::autograd::Node*::reset_\n";
}

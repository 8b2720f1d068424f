// Finds the user's own line on the Python stack, for messages.
#pragma once

#include <string>

namespace fusee::binding {

/// The innermost frame outside torch, fusee and the standard library.
struct UserFrame {
  std::string location;  ///< As "train.py:41". Empty if there is no such frame.
  int level = 1;         ///< As `warnings.warn` counts, from code written in C.
};

/// Needs the GIL.
UserFrame find_user_frame();

}  // namespace fusee::binding

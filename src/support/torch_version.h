// The version of PyTorch that this build is for. Each use marks a way in which its releases differ.
#pragma once

#include <torch/headeronly/version.h>

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage): `#if` needs it too.
#define FUSEE_TORCH_IS_AT_LEAST(major, minor) \
  (TORCH_VERSION_MAJOR > (major) || (TORCH_VERSION_MAJOR == (major) && TORCH_VERSION_MINOR >= (minor)))

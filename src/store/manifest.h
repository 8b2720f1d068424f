// A saved function as JSON, with the text of its graphs and the memory of its tensors in blocks beside it.
#pragma once

#include "store/archive.h"
#include "store/saved.h"

namespace fusee::store {

/// Both throw fusee::Error. The blocks share their memory with the tensors.
Archive write_manifest(const Saved& saved);
Saved read_manifest(const Archive& archive);

}  // namespace fusee::store

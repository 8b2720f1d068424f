// Saved functions to files, and back.
#pragma once

#include <filesystem>
#include <istream>

#include "store/saved.h"

namespace fusee::store {

/// Atomic. Throws fusee::Error with the bare cause.
void write(const Saved& saved, const std::filesystem::path& path);

/// Trusts nothing in the file: what it gives has verified graphs, and positions that all exist. Throws fusee::Error
/// with the bare cause.
Saved read(std::istream& file);
Saved read(const std::filesystem::path& path);

}  // namespace fusee::store

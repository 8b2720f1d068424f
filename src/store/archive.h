// The envelope of a saved function: a version, a manifest and blocks of bytes, under checksums.
#pragma once

#include <c10/core/Storage.h>

#include <filesystem>
#include <istream>
#include <string>
#include <vector>

namespace fusee::store {

struct Archive {
  std::string manifest;
  /// In CPU memory.
  std::vector<c10::Storage> blocks;
};

/// Either the whole file appears at `path`, or what was there stays. Throws fusee::Error with the cause.
void write_archive(const Archive& archive, const std::filesystem::path& path);

/// Throws fusee::Error for a foreign, newer, truncated or damaged file, as "it is truncated: ...". It allocates no more
/// than the stream holds.
Archive read_archive(std::istream& file);

}  // namespace fusee::store

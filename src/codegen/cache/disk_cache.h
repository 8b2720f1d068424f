// Object code that outlives the process: one file for each kernel, in a folder that only the user can write.
//
// Processes and threads share it without locks. An entry appears whole, by a rename, and ends with a digest of its key
// and its code, so that a damaged or misnamed one is a miss.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "codegen/cache/key.h"

namespace fusee::codegen {

/// Whatever the state of the disk, nothing here throws for it.
class DiskCache {
 public:
  /// As FUSEE_CACHE_DIR and FUSEE_CACHE_MB say. Throws fusee::Error if the latter is not a number.
  static DiskCache from_environment();

  /// One that keeps nothing.
  DiskCache() = default;
  /// Works in a folder of its own within `root`. It keeps nothing if either is not the user's alone to write.
  DiskCache(const std::filesystem::path& root, uint64_t most_bytes);

  std::optional<std::string> find(const Digest& key) const;
  void keep(const Digest& key, std::string_view object) const;

 private:
  std::filesystem::path path_of(const Digest& key) const;

  std::filesystem::path folder_;
  uint64_t most_bytes_ = 0;
};

}  // namespace fusee::codegen

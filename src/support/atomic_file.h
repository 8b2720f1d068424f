// Replaces a file so that a reader sees the old one or the whole new one, and never a part.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

namespace fusee {

enum class FileUse : uint8_t {
  /// For its owner alone. A power cut may leave it damaged, so its reader must check it.
  Cache,
  /// With the permissions of the file that it replaces, or else the umask's, and on the disk before it has its name.
  /// If the path is a symbolic link, the link's target is replaced.
  Document,
};

/// Writes `parts`, one after another, under a hidden name in the folder of `path`, and renames that. Throws
/// std::system_error, whose code is the cause, and then leaves the folder as it was.
void write_atomically(const std::filesystem::path& path, std::span<const std::string_view> parts, FileUse use);

}  // namespace fusee

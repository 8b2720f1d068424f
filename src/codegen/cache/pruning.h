// Keeps the cache within its size, without listing it for each new entry.
//
// The folder has a tally: a file that grows by a byte for each block that is written. Appending is atomic, so all
// processes count together. Only when the tally passes the limit is the folder listed, the entries that were used
// longest ago are removed until a quarter of it is free, and the tally is set to what is left.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace fusee::codegen {

inline constexpr std::string_view kEntrySuffix = ".kernel";

/// To be called for each new entry. It removes nothing but the user's entries and unfinished ones.
void account_for(const std::filesystem::path& folder, uint64_t entry_bytes, uint64_t most_bytes);

}  // namespace fusee::codegen

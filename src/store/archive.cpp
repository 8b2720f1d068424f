// The layout is in docs/file-format.md.
#include "store/archive.h"

#include <c10/core/CPUAllocator.h>
#include <c10/util/StringUtil.h>
#include <fusee/error.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <string_view>
#include <system_error>

#include "store/limits.h"
#include "support/atomic_file.h"

namespace fusee::store {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers and tensors are written as memory holds them");

constexpr std::string_view kMagic{
    "\x89"
    "fusee\r\n"};
constexpr uint32_t kVersion = 1;
constexpr uint64_t kAlignment = 64;
constexpr std::array<char, kAlignment> kPadding{};

using Checksum = uint32_t;

/// What follows the magic. Later versions keep this much, so that a newer file can be told from a damaged one.
struct Header {
  uint32_t version = kVersion;
  uint32_t block_count = 0;
  uint64_t manifest_bytes = 0;
  uint64_t file_bytes = 0;
};

template <class Item>
std::string_view bytes_of(const Item* items, size_t count = 1) {
  return {reinterpret_cast<const char*>(items), count * sizeof(Item)};
}

Checksum extend(Checksum sum, std::string_view bytes) {
  // zlib starts again when it is given a null pointer.
  return bytes.empty() ? sum : crc32_z(sum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

Checksum checksum_of(std::span<const std::string_view> parts) {
  Checksum sum = 0;
  for (const std::string_view part : parts) sum = extend(sum, part);
  return sum;
}

uint64_t padding_after(uint64_t position) { return -position % kAlignment; }

void check_limits(uint64_t manifest_bytes, uint64_t block_count) {
  if (manifest_bytes > kMostManifestBytes) {
    throw Error(c10::str("its manifest takes more than the limit of ", kMostManifestBytes, " bytes"));
  }
  if (block_count > kMostBlocks) throw Error(c10::str("it has more than the limit of ", kMostBlocks, " blocks"));
}

class ArchiveReader {
 public:
  explicit ArchiveReader(std::istream& file) : file_(&file) {
    const std::streampos start = file.tellg();
    const std::streampos end = file.seekg(0, std::ios::end).tellg();
    if (!file.seekg(start)) throw Error("it cannot be read, or has no known length");
    length_ = end - start;
  }

  Archive read() && {
    read_magic();
    const Header header = read_header();
    std::vector<uint64_t> lengths(fitting(header.block_count * sizeof(uint64_t)) / sizeof(uint64_t));
    read_into(lengths.data(), lengths.size() * sizeof(uint64_t));
    Archive archive{.manifest = std::string(fitting(header.manifest_bytes), '\0')};
    read_into(archive.manifest.data(), archive.manifest.size());
    for (const uint64_t length : lengths) archive.blocks.push_back(read_block(length));
    read_checksum();
    if (position_ != length_) throw Error("it is damaged: its parts do not add up to its length");
    return archive;
  }

 private:
  void read_magic() {
    if (length_ == 0) throw Error("it is empty");
    std::string magic(std::min<uint64_t>(kMagic.size(), length_), '\0');
    read_into(magic.data(), magic.size());
    if (!kMagic.starts_with(magic)) throw Error("it was not written by fusee.save");
  }

  Header read_header() {
    Header header;
    if (length_ < kMagic.size() + sizeof header + sizeof(Checksum)) throw Error("it is truncated within its header");
    read_into(&header, sizeof header);
    read_checksum();
    if (header.version > kVersion) {
      throw Error(c10::str("it has format version ", header.version, ", and this fusee reads up to version ", kVersion,
                           ". Upgrade fusee"));
    }
    if (header.version == 0) throw Error("it is damaged: there is no format version 0");
    if (length_ < header.file_bytes) {
      throw Error(c10::str("it is truncated: it has ", length_, " of its ", header.file_bytes, " bytes"));
    }
    if (length_ > header.file_bytes) {
      throw Error(c10::str("it has ", length_ - header.file_bytes, " stray byte(s) after its end"));
    }
    check_limits(header.manifest_bytes, header.block_count);
    return header;
  }

  c10::Storage read_block(uint64_t length) {
    std::array<char, kAlignment> padding{};
    read_into(padding.data(), padding_after(position_));
    c10::Storage block(c10::Storage::use_byte_size_t(), fitting(length), c10::GetCPUAllocator(), /*resizable=*/true);
    read_into(block.mutable_data(), length);
    return block;
  }

  /// Each is of all the bytes before it.
  void read_checksum() {
    const Checksum expected = sum_;
    Checksum found = 0;
    read_into(&found, sizeof found);
    if (found != expected) throw Error("it is damaged: a checksum does not match");
  }

  uint64_t fitting(uint64_t count) const {
    if (count > length_ - position_) throw Error("it is damaged: a part reaches past its end");
    return count;
  }

  void read_into(void* memory, uint64_t count) {
    char* bytes = static_cast<char*>(memory);
    if (!file_->read(bytes, static_cast<std::streamsize>(fitting(count)))) throw Error("it cannot be read");
    sum_ = extend(sum_, {bytes, count});
    position_ += count;
  }

  std::istream* file_;
  uint64_t length_ = 0;
  uint64_t position_ = 0;
  Checksum sum_ = 0;
};

}  // namespace

void write_archive(const Archive& archive, const std::filesystem::path& path) {
  check_limits(archive.manifest.size(), archive.blocks.size());
  std::vector<uint64_t> lengths(archive.blocks.size());
  std::ranges::transform(archive.blocks, lengths.begin(), &c10::Storage::nbytes);

  // The parts refer to these three, which are filled in once the parts are known.
  Header header{.block_count = static_cast<uint32_t>(lengths.size()), .manifest_bytes = archive.manifest.size()};
  Checksum of_header = 0;
  Checksum of_all = 0;
  std::vector<std::string_view> parts;
  const auto append = [&](std::string_view part) { header.file_bytes += parts.emplace_back(part).size(); };
  append(kMagic);
  append(bytes_of(&header));
  append(bytes_of(&of_header));
  append(bytes_of(lengths.data(), lengths.size()));
  append(archive.manifest);
  for (const c10::Storage& block : archive.blocks) {
    append({kPadding.data(), padding_after(header.file_bytes)});
    append({static_cast<const char*>(block.data()), block.nbytes()});
  }
  append(bytes_of(&of_all));
  of_header = checksum_of(std::span(parts).first(2));
  of_all = checksum_of(std::span(parts).first(parts.size() - 1));

  try {
    write_atomically(path, parts, FileUse::Document);
  } catch (const std::system_error& failure) {
    throw Error(failure.code().message());
  }
}

Archive read_archive(std::istream& file) { return ArchiveReader(file).read(); }

}  // namespace fusee::store

#include "runtime/piles.h"

#include <algorithm>

#include "loops/target.h"

namespace fusee::runtime {

StackedPiles::StackedPiles(const Piles& piles, Registers registers) : piles_(piles) {
  starts_.resize_for_overwrite(piles.regions.size());
  const auto end_of = [&](int region) { return starts_[region] + piles.regions[region].bytes.at(registers); };
  for (const Piles::Pile& pile : piles.piles) {
    int64_t height = 0;
    for (int region = pile.begin; region < pile.end; ++region) {
      int64_t start = piles.regions[region].floor;
      for (const int support : piles.regions[region].supports) start = std::max(start, end_of(support));
      starts_[region] = loops::whole_lines(start);
      height = std::max(height, end_of(region));
    }
    const bool fits = height > 0 && height <= pile.room.at(registers);
    bases_.push_back(fits ? kInHost : loops::whole_lines(arena_bytes_));
    if (!fits) arena_bytes_ = bases_.back() + height;
  }
}

void StackedPiles::point_into_arena(std::byte* arena, std::span<std::byte*> pointers) const {
  for (int pile = 0; pile < std::ssize(bases_); ++pile) {
    if (bases_[pile] != kInHost) point(pile, arena + bases_[pile], pointers);
  }
}

void StackedPiles::point_into_host(int pile, std::byte* host, std::span<std::byte*> pointers) const {
  if (bases_[pile] == kInHost) point(pile, host, pointers);
}

void StackedPiles::point(int pile, std::byte* base, std::span<std::byte*> pointers) const {
  for (int region = piles_.piles[pile].begin; region < piles_.piles[pile].end; ++region)
    pointers[region] = base + starts_[region];
}

}  // namespace fusee::runtime

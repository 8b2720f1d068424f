#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "loops/target.h"
#include "schedule/pile.h"

namespace fusee::schedule {
namespace {

/// Where each region starts when the one parameter is `size`, by the rule that `Region` states.
std::vector<int64_t> starts_of(const std::vector<Region>& regions, int64_t size) {
  std::vector<int64_t> starts;
  for (const Region& region : regions) {
    int64_t start = region.floor;
    for (const int support : region.supports)
      start = std::max(start, starts[support] + regions[support].tenant.bytes.evaluate({}, {&size, 1}));
    starts.push_back(loops::whole_lines(start));
  }
  return starts;
}

std::vector<Tenant> random_tenants(std::mt19937& random) {
  const sym::Expr size = sym::Expr::parameter(0, {1, 1000}, 20);
  const sym::Exprs units{1, size, size * size};
  std::vector<Tenant> tenants;
  for (graph::ValueId buffer = 0; buffer < 40; ++buffer) {
    const auto first = static_cast<int>(random() % 30);
    const auto count = static_cast<int64_t>(1 + (random() % 300));
    tenants.push_back({buffer, units[random() % 3] * count, first, first + static_cast<int>(random() % 8)});
  }
  return tenants;
}

TEST(Pile, KeepsLiveBuffersApartAtAnySize) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 50; ++trial) {
    const std::vector<Tenant> tenants = random_tenants(random);
    Pile pile(40);
    for (const Tenant& tenant : tenants) ASSERT_TRUE(pile.add(tenant));
    const std::vector<Region> regions = pile.regions();
    for (const int64_t size : {1, 20, 777}) {
      const std::vector<int64_t> starts = starts_of(regions, size);
      for (size_t below = 0; below < regions.size(); ++below) {
        const Tenant& a = regions[below].tenant;
        const int64_t end = starts[below] + a.bytes.evaluate({}, {&size, 1});
        ASSERT_TRUE(size != 20 || end <= pile.height());
        for (size_t above = below + 1; above < regions.size(); ++above) {
          const Tenant& b = regions[above].tenant;
          ASSERT_TRUE(a.last_step < b.first_step || b.last_step < a.first_step || end <= starts[above]);
        }
      }
    }
  }
}

TEST(Pile, RefusesWhatItHasNoRoomFor) {
  const std::vector<Tenant> tenants{{0, 64, 0, 1}, {1, 36, 1, 2}, {2, 37, 0, 0}, {3, 100, 3, 3}};
  Pile pile(4, 100);
  EXPECT_TRUE(pile.add(tenants[0]));
  EXPECT_TRUE(pile.add(tenants[1]));
  EXPECT_FALSE(pile.add(tenants[2]));
  EXPECT_TRUE(pile.add(tenants[3]));
}

}  // namespace
}  // namespace fusee::schedule

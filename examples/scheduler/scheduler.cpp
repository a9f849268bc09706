// Schedules a runtime's own graph: two branches that each widen an input and narrow it again, and then a sum.

#include <tensorplan.h>

#include <cstdlib>
#include <iostream>
#include <vector>

static void check(tp_status status) {
  if (status == TP_OK) return;
  std::cerr << "error: " << tp_last_error() << '\n';
  std::exit(1);
}

int main() {
  tp_bare_graph *graph;
  check(tp_bare_graph_new(&graph));
  auto buffer = [&](uint64_t size) {
    uint32_t index;
    check(tp_bare_graph_add_buffer(graph, size, /*alignment=*/16, /*bank=*/0, &index));
    return index;
  };
  uint32_t last_node;
  auto kernel = [&](std::vector<uint32_t> reads, uint64_t result_size) {
    uint32_t result = buffer(result_size);
    check(tp_bare_graph_add_node(graph, reads.data(), reads.size(), &result, 1, &last_node));
    return result;
  };

  uint32_t input = buffer(64);
  uint32_t wide_left = kernel({input}, 4096);
  uint32_t wide_right = kernel({input}, 4096);
  uint32_t left = kernel({wide_left}, 64);
  uint32_t right = kernel({wide_right}, 64);
  uint32_t sum = kernel({left, right}, 64);
  check(tp_bare_graph_allow_overwrite(graph, last_node, sum, left));
  check(tp_bare_graph_mark_input(graph, input));
  check(tp_bare_graph_mark_output(graph, sum));

  tp_schedule *schedule;
  const uint32_t *order;
  const uint64_t *offsets;
  size_t node_count, buffer_count;
  uint64_t size, lower_bound;
  check(tp_schedule_new(graph, nullptr, &schedule));
  check(tp_schedule_order(schedule, &order, &node_count));
  check(tp_schedule_offsets(schedule, &offsets, &buffer_count));
  check(tp_schedule_bank_bytes(schedule, 0, &size, &lower_bound));
  check(tp_bare_graph_verify(graph, order, node_count, offsets, buffer_count, &size, 1));

  std::cout << "tensorplan " << tp_version() << '\n';
  for (size_t step = 0; step < node_count; step++) std::cout << "run node " << order[step] << '\n';
  for (size_t index = 0; index < buffer_count; index++) std::cout << "buffer " << index << " at " << offsets[index] << '\n';
  std::cout << "arena: " << size << " bytes, lower bound " << lower_bound << '\n';
  tp_schedule_free(schedule);
  tp_bare_graph_free(graph);
}

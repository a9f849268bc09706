// The C interface as a caller sees it. It is run from tests/fixtures with a folder to write in, and is valid C++ too.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorplan.h"

#define EXPECT(holds) expect(holds, __LINE__, #holds)
#define OK(call) EXPECT((call) == TP_OK)
#define FAILS(call, kind, words) EXPECT((call) == (kind) && tp_last_error_kind() == (kind) && strstr(tp_last_error(), words))
#define TEXT_IS(get, handle, wanted) EXPECT(get(handle, &text) == TP_OK && !strcmp(text, wanted))

static const char *text;

static void expect(int holds, int line, const char *what) {
  if (holds) return;
  fprintf(stderr, "api.c:%d: %s does not hold; the last error is \"%s\"\n", line, what, tp_last_error());
  exit(1);
}

static tp_model *open_model(const char *path) {
  tp_model *model;
  OK(tp_model_open(path, NULL, &model));
  return model;
}

static const tp_item *child(const tp_item *parent, size_t index) {
  const tp_item *item;
  OK(tp_item_child(parent, index, &item));
  return item;
}

static const tp_item *named(const tp_item *parent, const char *name) {
  size_t index;
  OK(tp_item_find(parent, name, &index));
  return child(parent, index);
}

static size_t count_of(const tp_item *item) {
  size_t count;
  OK(tp_item_count(item, &count));
  return count;
}

static tp_kind kind_of(const tp_item *item) {
  tp_kind kind;
  OK(tp_item_kind(item, &kind));
  return kind;
}

static uint64_t arena_of(const tp_plan *plan) {
  uint64_t bytes;
  OK(tp_plan_arena_bytes(plan, &bytes));
  return bytes;
}

static void bad_files_are_errors(void) {
  tp_model *model = (tp_model *)&text;
  tp_load_options *options;
  FAILS(tp_model_open("missing.pt2", NULL, &model), TP_ERROR_IO, "missing.pt2");
  EXPECT(model == NULL);
  FAILS(tp_model_open(NULL, NULL, &model), TP_ERROR_USAGE, "path is NULL");
  FAILS(tp_model_open_memory(NULL, 9, NULL, &model), TP_ERROR_USAGE, "data is NULL");
  FAILS(tp_model_open_copy("PK\3\4 cut short", 14, NULL, &model), TP_ERROR_FORMAT, "");
  FAILS(tp_model_open("pt2/two_programs.pt2", NULL, &model), TP_ERROR_USAGE, "encoder");
  OK(tp_load_options_new(&options));
  OK(tp_load_options_set_program(options, "encoder"));
  OK(tp_model_open("pt2/two_programs.pt2", options, &model));
  tp_model_free(model);
  FAILS(tp_load_options_set_program(options, "\xff"), TP_ERROR_USAGE, "UTF-8");
  FAILS(tp_load_options_set_limit(options, "knots", 1), TP_ERROR_USAGE, "nodes");
  OK(tp_load_options_set_limit(options, "nodes", 0));
  FAILS(tp_model_open("pt2/two_programs.pt2", options, &model), TP_ERROR_LIMIT, "nodes");
  tp_load_options_free(options);
}

static void a_weight_is_the_same_by_name_slot_and_signature(void) {
  static char file[1 << 20];
  FILE *stream = fopen("pt2/mlp.pt2", "rb");
  EXPECT(stream != NULL);
  size_t length = fread(file, 1, sizeof file, stream), size, rank;
  fclose(stream);

  tp_model *model, *copy;
  const tp_tensor *weight, *other;
  const tp_item *root, *weights, *inputs;
  const tp_graph *graph;
  const int64_t *dims;
  const void *data, *copied;
  uint64_t offset, bytes;
  int32_t number;
  OK(tp_model_open_memory(file, length, NULL, &model));
  TEXT_IS(tp_model_format, model, "pt2");
  OK(tp_model_weight(model, "layers.0.weight", &weight));
  FAILS(tp_model_weight(model, "layers.9.weight", &other), TP_ERROR_NOT_FOUND, "layers.9.weight");
  TEXT_IS(tp_tensor_dtype, weight, "float32");
  EXPECT(tp_dtype_bits(text, &number) == TP_OK && number == 32);
  EXPECT(tp_tensor_shape(weight, &dims, &rank) == TP_OK && rank == 2 && dims[0] == 16 && dims[1] == 8);
  EXPECT(tp_tensor_strides(weight, &dims, &rank) == TP_OK && rank == 2 && dims[0] == 8 && dims[1] == 1);
  OK(tp_tensor_data(weight, &data, &size));
  OK(tp_tensor_file_range(weight, &offset, &bytes));
  EXPECT(data == file + offset && size == bytes && size == 16 * 8 * 4);
  OK(tp_model_open_copy(file, length, NULL, &copy));
  OK(tp_model_weight(copy, "layers.0.weight", &other));
  EXPECT(tp_tensor_data(other, &copied, &size) == TP_OK && copied != data && !memcmp(copied, data, size));
  EXPECT(tp_tensor_shares_storage(weight, other, &number) == TP_OK && !number);
  tp_model_free(copy);

  OK(tp_model_module(model, &root));
  OK(tp_model_weights(model, &weights));
  OK(tp_model_graph(model, &graph));
  OK(tp_graph_inputs(graph, &inputs));
  const tp_item *ways[] = {named(named(named(root, "layers"), "0"), "weight"), child(weights, 0), named(inputs, "layers.0.weight")};
  for (size_t way = 0; way < 3; way++) {
    TEXT_IS(tp_item_role, ways[way], "parameter");
    OK(tp_item_tensor(ways[way], &other));
    EXPECT(tp_tensor_shares_storage(weight, other, &number) == TP_OK && number);
  }

  const tp_item *x = named(inputs, "x");
  TEXT_IS(tp_item_role, x, "user_input");
  TEXT_IS(tp_item_dtype, x, "float32");
  EXPECT(tp_item_shape(x, &dims, &rank) == TP_OK && rank == 2 && dims[0] == -1 && dims[1] == 8);
  EXPECT(tp_item_dim_text(x, 0, &text) == TP_OK && !strcmp(text, "x.shape[0]"));
  FAILS(tp_item_dim_text(x, 2, &text), TP_ERROR_NOT_FOUND, "axis 2");
  FAILS(tp_item_tensor(x, &other), TP_ERROR_NOT_FOUND, "x is no weight");
  FAILS(tp_item_count(x, &size), TP_ERROR_TYPE, "children");
  FAILS(tp_item_child(root, SIZE_MAX, &x), TP_ERROR_NOT_FOUND, "child");
  FAILS(tp_tensor_shape(weight, &dims, NULL), TP_ERROR_USAGE, "NULL");
  char *json;
  EXPECT(tp_model_signature_json(model, &json) == TP_OK && strstr(json, "layers.0.weight"));
  tp_text_free(json);
  tp_model_free(model);
}

// Returns a bit for each kind of item that it meets.
static unsigned walk_slots(const tp_item *item) {
  unsigned kinds = 1u << kind_of(item);
  size_t count;
  if (tp_item_count(item, &count) == TP_OK) {
    for (size_t index = 0; index < count; index++) kinds |= walk_slots(child(item, index));
  }
  return kinds;
}

static void torchscript_has_slots_and_no_graph(void) {
  tp_model *model = open_model("torchscript/everything.pt");
  const tp_item *root;
  const tp_graph *graph;
  OK(tp_model_module(model, &root));
  unsigned wanted = 1u << TP_KIND_OBJECT | 1u << TP_KIND_TENSOR | 1u << TP_KIND_LIST | 1u << TP_KIND_DICT | 1u << TP_KIND_INT;
  EXPECT((walk_slots(root) & wanted) == wanted);
  FAILS(tp_model_graph(model, &graph), TP_ERROR_UNSUPPORTED, "TorchScript");
  tp_model_free(model);
}

// Checks that every result lies inside the memory of its level, and returns how many subgraphs it has entered.
static size_t walk_plan(const tp_graph *graph, const tp_plan *plan) {
  const uint32_t *order;
  const uint64_t *offsets;
  size_t steps, nodes, buffers, entered = 0;
  OK(tp_plan_order(plan, &order, &steps));
  OK(tp_plan_offsets(plan, &offsets, &buffers));
  EXPECT(tp_graph_node_count(graph, &nodes) == TP_OK && nodes == steps);
  for (size_t step = 0; step < steps; step++) {
    const tp_node *node;
    const tp_item *outputs, *subgraphs;
    uint64_t offset, bytes, within;
    OK(tp_graph_node(graph, order[step], &node));
    OK(tp_node_outputs(node, &outputs));
    for (size_t index = 0; index < count_of(outputs); index++) {
      const tp_placement *placement;
      size_t buffer, first, last;
      if (tp_item_text(child(outputs, index), &text) || tp_plan_find(plan, text, &placement)) continue;
      if (tp_placement_buffer(placement, &buffer) == TP_ERROR_NOT_FOUND) continue;
      TEXT_IS(tp_placement_place, placement, "arena");
      OK(tp_placement_byte_offset(placement, &within));
      EXPECT(tp_placement_offset(placement, &offset) == TP_OK && buffer < buffers && offset == offsets[buffer] + within);
      EXPECT(tp_plan_buffer_bytes(plan, buffer, &bytes) == TP_OK && offsets[buffer] + bytes <= arena_of(plan));
      EXPECT(tp_plan_buffer_steps(plan, buffer, &first, &last) == TP_OK && first <= step && step <= last);
    }
    OK(tp_node_subgraphs(node, &subgraphs));
    OK(tp_plan_scratch(plan, order[step], &offset, &bytes));
    for (size_t index = 0; index < count_of(subgraphs); index++) {
      const tp_graph *inner;
      const tp_plan *inner_plan;
      char *json;
      OK(tp_item_graph(child(subgraphs, index), &inner));
      OK(tp_plan_subgraph(plan, order[step], index, &inner_plan));
      EXPECT(arena_of(inner_plan) <= bytes && offset + bytes <= arena_of(plan));
      FAILS(tp_plan_to_json(inner_plan, &json), TP_ERROR_USAGE, "subgraph");
      entered += 1 + walk_plan(inner, inner_plan);
    }
  }
  return entered;
}

static void subgraphs_have_plans_of_their_own(void) {
  tp_model *model = open_model("pt2/control.pt2");
  tp_plan *plan;
  const tp_graph *graph;
  const tp_node *node;
  const tp_plan *inner;
  OK(tp_model_graph(model, &graph));
  OK(tp_plan_new(model, NULL, NULL, &plan));
  EXPECT(walk_plan(graph, plan) == 5);
  FAILS(tp_graph_node(graph, 999, &node), TP_ERROR_NOT_FOUND, "node 999");
  FAILS(tp_plan_subgraph(plan, 0, 0, &inner), TP_ERROR_NOT_FOUND, "subgraph 0 of node 0");
  tp_plan_free(plan);
  tp_model_free(model);
}

static void sizes_and_options_reach_the_plan(void) {
  tp_model *model = open_model("pt2/mlp.pt2"), *other = open_model("pt2/control.pt2");
  tp_sizes *sizes;
  tp_options *options;
  tp_plan *plan, *saved;
  const tp_placement *relu;
  const char *shape[] = {"B + 1", "8"};
  const int64_t *dims;
  size_t rank, buffer;
  uint64_t offset, bytes;
  int64_t donor;
  char *json;
  OK(tp_sizes_new(&sizes));
  OK(tp_sizes_add_shape_text(sizes, "x", shape, 2));
  OK(tp_sizes_add_dim(sizes, "B", 4, 4));
  OK(tp_options_new(&options));
  FAILS(tp_options_set_order(options, "best"), TP_ERROR_USAGE, "depth_first");
  FAILS(tp_options_set_weight_nodes(options, "skip"), TP_ERROR_USAGE, "fuse");
  OK(tp_options_set_alignment(options, 3));
  FAILS(tp_plan_new(model, sizes, options, &plan), TP_ERROR_USAGE, "power of two");
  OK(tp_options_set_alignment(options, 4096));
  OK(tp_options_set_in_place(options, 1));
  OK(tp_options_set_scratch(options, "0", 5000));
  OK(tp_plan_new(model, sizes, options, &plan));
  tp_options_free(options);
  tp_sizes_free(sizes);

  EXPECT(tp_plan_scratch(plan, 0, &offset, &bytes) == TP_OK && bytes == 8192);
  EXPECT(tp_plan_footprint(plan, "arena", &bytes) == TP_OK && bytes == arena_of(plan) && bytes == 3 * 4096);
  FAILS(tp_plan_footprint(plan, "states", &bytes), TP_ERROR_NOT_FOUND, "states");
  OK(tp_plan_to_json(plan, &json));
  OK(tp_plan_from_json(json, &saved));
  tp_text_free(json);
  tp_plan_free(plan);
  OK(tp_plan_verify(saved, model));
  FAILS(tp_plan_verify(saved, other), TP_ERROR_PLAN, "");
  FAILS(tp_plan_from_json("{", &plan), TP_ERROR_FORMAT, "not a plan");
  tp_model_free(other);
  tp_model_free(model);

  OK(tp_plan_find(saved, "relu", &relu));
  EXPECT(tp_placement_shape(relu, &dims, &rank) == TP_OK && rank == 2 && dims[0] == 5 && dims[1] == 16);
  EXPECT(tp_placement_strides(relu, &dims, &rank) == TP_OK && rank == 2 && dims[0] == 16 && dims[1] == 1);
  OK(tp_placement_buffer(relu, &buffer));
  EXPECT(tp_plan_buffer_reuses(saved, buffer, &donor) == TP_OK && donor >= 0);
  FAILS(tp_plan_buffer_bytes(saved, 99, &bytes), TP_ERROR_NOT_FOUND, "buffer 99");
  tp_plan_free(saved);
}

static void a_saved_dynamic_plan_resolves_inside_its_ranges(void) {
  tp_model *model = open_model("pt2/mlp.pt2");
  tp_sizes *sizes;
  tp_dynamic_plan *dynamic;
  tp_plan *plan;
  const tp_graph *graph;
  const int64_t least[] = {2, 8}, most[] = {16, 8}, beyond[] = {17, 8};
  int64_t from, to;
  char *json;
  OK(tp_sizes_new(&sizes));
  OK(tp_sizes_add_shape_range(sizes, "x", least, most, 2));
  OK(tp_dynamic_plan_new(model, sizes, NULL, &dynamic));
  OK(tp_dynamic_plan_to_json(dynamic, &json));
  tp_dynamic_plan_free(dynamic);
  OK(tp_dynamic_plan_from_json(model, json, &dynamic));
  tp_text_free(json);
  EXPECT(tp_dynamic_plan_range(dynamic, 0, &text, &from, &to) == TP_OK && from == 2 && to == 16);

  OK(tp_sizes_clear(sizes));
  OK(tp_sizes_add_shape(sizes, "x", beyond, 2));
  FAILS(tp_dynamic_plan_resolve(dynamic, sizes, &plan), TP_ERROR_BINDING, "16");
  OK(tp_sizes_clear(sizes));
  OK(tp_sizes_add_shape(sizes, "x", most, 2));
  OK(tp_dynamic_plan_resolve(dynamic, sizes, &plan));
  tp_dynamic_plan_free(dynamic);
  tp_sizes_free(sizes);
  EXPECT(arena_of(plan) == 2 * 16 * 16 * 4);
  OK(tp_plan_verify(plan, model));
  OK(tp_model_graph(model, &graph));
  EXPECT(walk_plan(graph, plan) == 0);
  tp_plan_free(plan);
  tp_model_free(model);
}

static void the_largest_size_that_fits_is_found(void) {
  tp_model *model = open_model("pt2/mlp.pt2");
  const char *shape[] = {"B", "8"};
  tp_sizes *sizes;
  tp_plan *plan;
  int64_t size;
  int32_t proved;
  size_t missing;
  OK(tp_sizes_new(&sizes));
  OK(tp_sizes_add_shape_text(sizes, "x", shape, 2));
  OK(tp_model_fit(model, 1300, sizes, 0, NULL, &size, &proved, &plan));
  EXPECT(size == 10 && proved && arena_of(plan) == 2 * 10 * 16 * 4);
  EXPECT(tp_plan_missing_bound_count(plan, &missing) == TP_OK && missing == 0);
  tp_plan_free(plan);
  OK(tp_model_fit(model, 1300, sizes, TP_COUNT_INPUTS, NULL, &size, &proved, &plan));
  EXPECT(size == 8);
  tp_plan_free(plan);
  FAILS(tp_model_fit(model, 1, sizes, 0, NULL, &size, &proved, &plan), TP_ERROR_NO_FIT, "");
  FAILS(tp_model_fit(model, 1300, sizes, 64, NULL, &size, &proved, &plan), TP_ERROR_USAGE, "TP_COUNT");
  tp_sizes_free(sizes);
  tp_model_free(model);
}

static void a_saved_model_gets_the_same_plan(const char *path) {
  tp_model *model = open_model("pt2/mlp.pt2"), *saved;
  tp_options *options;
  tp_plan *plan, *again;
  uint64_t offset, bytes;
  OK(tp_options_new(&options));
  OK(tp_options_set_inputs_in_arena(options, 1));
  OK(tp_options_set_scratch_formula(options, "0", "32 * inputs[0].shape[1]"));
  OK(tp_plan_new(model, NULL, options, &plan));
  EXPECT(tp_plan_scratch(plan, 0, &offset, &bytes) == TP_OK && bytes == 256);
  EXPECT(tp_plan_footprint(plan, "inputs", &bytes) == TP_OK && bytes == 0);
  FAILS(tp_model_save(model, "pt2/mlp.pt2", NULL), TP_ERROR_USAGE, "mlp.pt2");
  OK(tp_model_save(model, path, plan));
  saved = open_model(path);
  OK(tp_plan_new(saved, NULL, options, &again));
  EXPECT(arena_of(again) == arena_of(plan));
  tp_plan_free(again);
  tp_plan_free(plan);
  tp_options_free(options);
  tp_model_free(saved);
  tp_model_free(model);
}

static void a_file_is_shrunk_to_a_file(const char *path) {
  tp_model *model = open_model("onnx/attention.onnx"), *shrunk;
  const int64_t dims[] = {1, 1024, 16};
  tp_sizes *sizes;
  tp_plan *before, *plan;
  char *unchanged;
  OK(tp_sizes_new(&sizes));
  OK(tp_sizes_add_shape(sizes, "*", dims, sizeof dims / sizeof *dims));
  OK(tp_plan_new(model, sizes, NULL, &before));
  FAILS(tp_model_shrink(model, sizes, NULL, 1, -1, &shrunk, &plan, &unchanged), TP_ERROR_NO_FIT, "");
  OK(tp_model_shrink(model, sizes, NULL, 0, -1, &shrunk, &plan, &unchanged));
  tp_model_free(model);
  EXPECT(!unchanged && arena_of(plan) < arena_of(before) / 2);
  OK(tp_model_save(shrunk, path, plan));
  tp_model_free(shrunk);
  tp_plan_free(plan);
  model = open_model(path);
  OK(tp_plan_new(model, sizes, NULL, &plan));
  EXPECT(arena_of(plan) < arena_of(before) / 2);
  tp_plan_free(plan);
  tp_plan_free(before);
  tp_sizes_free(sizes);
  tp_model_free(model);
}

static void buffers_are_packed(void) {
  const int64_t lower[] = {0, 1, 2}, upper[] = {2, 3, 4};
  const uint64_t size[] = {64, 32, 64}, *offsets;
  uint64_t height, bound;
  size_t count;
  tp_packing *packing;
  OK(tp_packing_new(lower, upper, size, 3, 1, 0, NULL, &packing));
  EXPECT(tp_packing_bytes(packing, &height, &bound) == TP_OK && height == 96 && bound == 96);
  EXPECT(tp_packing_offsets(packing, &offsets, &count) == TP_OK && count == 3 && offsets[1] == 64);
  tp_packing_free(packing);
  FAILS(tp_packing_new(upper, lower, size, 3, 1, 0, NULL, &packing), TP_ERROR_USAGE, "buffer 0 ends before");
}

static void a_bare_graph_is_scheduled_and_verified(void) {
  const uint32_t ids[] = {0, 1, 2, 3, 4}, *order;
  const uint64_t *offsets;
  uint64_t sizes[2], bound;
  uint32_t index;
  size_t nodes, buffers, banks;
  tp_bare_graph *graph;
  tp_schedule *schedule;
  OK(tp_bare_graph_new(&graph));
  for (int i = 0; i < 5; i++) OK(tp_bare_graph_add_buffer(graph, 10, 16, i >= 3, &index));
  OK(tp_bare_graph_add_node(graph, ids + 1, 1, ids + 2, 1, &index));
  FAILS(tp_schedule_new(graph, NULL, &schedule), TP_ERROR_GRAPH, "node 0 reads buffer 1, which nothing writes");
  OK(tp_bare_graph_add_node(graph, ids, 1, ids + 1, 1, &index));
  OK(tp_bare_graph_allow_overwrite(graph, 0, 2, 1));
  OK(tp_bare_graph_allow_overwrite(graph, 1, 1, 0));
  OK(tp_bare_graph_add_scratch(graph, 0, 3));
  FAILS(tp_bare_graph_add_scratch(graph, 2, 3), TP_ERROR_NOT_FOUND, "node 2");
  OK(tp_bare_graph_mark_input(graph, 0));
  OK(tp_bare_graph_mark_output(graph, 2));
  OK(tp_bare_graph_mark_persistent(graph, 4));

  OK(tp_schedule_new(graph, NULL, &schedule));
  EXPECT(tp_schedule_order(schedule, &order, &nodes) == TP_OK && nodes == 2 && order[0] == 1);
  EXPECT(tp_schedule_bank_count(schedule, &banks) == TP_OK && banks == 2);
  EXPECT(tp_schedule_bank_bytes(schedule, 0, sizes, &bound) == TP_OK && sizes[0] == 16 && bound == 16);
  EXPECT(tp_schedule_bank_bytes(schedule, 1, sizes + 1, &bound) == TP_OK && sizes[1] == 32 && bound == 32);
  OK(tp_schedule_offsets(schedule, &offsets, &buffers));
  OK(tp_bare_graph_verify(graph, order, nodes, offsets, buffers, sizes, 2));
  FAILS(tp_bare_graph_verify(graph, order, nodes, offsets, buffers, sizes, 1), TP_ERROR_PLAN, "bank 1 has 0 bytes");
  FAILS(tp_bare_graph_verify(graph, ids, nodes, offsets, buffers, sizes, 2), TP_ERROR_PLAN, "before node 1");
  tp_schedule_free(schedule);

  OK(tp_bare_graph_add_after(graph, 1, 0));
  FAILS(tp_schedule_new(graph, NULL, &schedule), TP_ERROR_CYCLE, "0 -> 1 -> 0");
  tp_bare_graph_free(graph);
}

int main(int count, char **arguments) {
  char path[4096];
  EXPECT(count == 2);
  EXPECT(tp_last_error_kind() == TP_OK && !*tp_last_error() && *tp_version());
  bad_files_are_errors();
  a_weight_is_the_same_by_name_slot_and_signature();
  torchscript_has_slots_and_no_graph();
  subgraphs_have_plans_of_their_own();
  sizes_and_options_reach_the_plan();
  a_saved_dynamic_plan_resolves_inside_its_ranges();
  the_largest_size_that_fits_is_found();
  snprintf(path, sizeof path, "%s/saved.pt2", arguments[1]);
  a_saved_model_gets_the_same_plan(path);
  snprintf(path, sizeof path, "%s/shrunk.onnx", arguments[1]);
  a_file_is_shrunk_to_a_file(path);
  buffers_are_packed();
  a_bare_graph_is_scheduled_and_verified();
  return 0;
}

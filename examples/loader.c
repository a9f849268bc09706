// What a runtime does at load: open a model, plan it, and find the memory behind every argument and result.
//
//     cargo build --release -p tensorplan-c
//     cc examples/loader.c -Irust/tensorplan-c/include target/release/libtensorplan.a -lm -lpthread -ldl -o loader
//     ./loader examples/tiny_transformer.pt2

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tensorplan.h"

static void check(tp_status status) {
  if (status != TP_OK) {
    fprintf(stderr, "error: %s\n", tp_last_error());
    exit(1);
  }
}

// Whether a call found what it looked for. Any other failure is fatal.
static int found(tp_status status) {
  if (status == TP_ERROR_NOT_FOUND || status == TP_ERROR_NO_DATA) return 0;
  check(status);
  return 1;
}

static size_t count_of(const tp_item *list) {
  size_t count;
  check(tp_item_count(list, &count));
  return count;
}

static const tp_item *child_of(const tp_item *list, size_t index) {
  const tp_item *child;
  check(tp_item_child(list, index, &child));
  return child;
}

// Where a value's bytes are. A size or other scalar has none.
static void locate(const tp_item *value, const tp_plan *plan) {
  const char *name, *dtype, *place;
  const tp_placement *placement;
  check(tp_item_text(value, &name));
  printf("%s", name);
  if (!found(tp_plan_find(plan, name, &placement))) return;

  const int64_t *dims;
  size_t rank;
  check(tp_placement_dtype(placement, &dtype));
  check(tp_placement_shape(placement, &dims, &rank));
  printf(": %s[", dtype);
  for (size_t axis = 0; axis < rank; axis++) printf("%s%" PRId64, axis ? ", " : "", dims[axis]);

  const tp_tensor *weight;
  const void *data;
  size_t size;
  uint64_t offset;
  if (found(tp_item_tensor(value, &weight)) && found(tp_tensor_data(weight, &data, &size))) {
    printf("] at weight of %zu bytes", size);
  } else if (found(tp_placement_offset(placement, &offset))) {
    printf("] at arena + %" PRIu64, offset);
  } else {
    check(tp_placement_place(placement, &place));
    printf("] at %s", place);
  }
}

static void describe(const tp_item *item, const tp_plan *plan) {
  tp_kind kind;
  int64_t whole;
  double real;
  const char *text;
  check(tp_item_kind(item, &kind));
  switch (kind) {
    case TP_KIND_VALUE:
      locate(item, plan);
      break;
    case TP_KIND_LIST:
      printf("[");
      for (size_t index = 0; index < count_of(item); index++) {
        if (index) printf(", ");
        describe(child_of(item, index), plan);
      }
      printf("]");
      break;
    case TP_KIND_NONE:
      printf("none");
      break;
    case TP_KIND_BOOL:
      check(tp_item_int(item, &whole));
      printf("%s", whole ? "true" : "false");
      break;
    case TP_KIND_INT:
      check(tp_item_int(item, &whole));
      printf("%" PRId64, whole);
      break;
    case TP_KIND_FLOAT:
      check(tp_item_float(item, &real));
      printf("%.6f", real);
      break;
    default:
      printf("%s", tp_item_text(item, &text) == TP_OK ? text : "...");
  }
}

static void show_step(size_t step, const tp_node *node, const tp_plan *plan) {
  const char *op, *name;
  const tp_item *arguments, *outputs;
  check(tp_node_op(node, &op));
  check(tp_node_arguments(node, &arguments));
  check(tp_node_outputs(node, &outputs));
  printf("step %zu: %s\n", step, op);
  for (size_t index = 0; index < count_of(arguments); index++) {
    check(tp_item_name(child_of(arguments, index), &name));
    printf("  %s = ", name);
    describe(child_of(arguments, index), plan);
    printf("\n");
  }
  for (size_t index = 0; index < count_of(outputs); index++) {
    tp_kind kind;
    check(tp_item_kind(child_of(outputs, index), &kind));
    if (kind == TP_KIND_NONE) continue;
    printf("  -> ");
    locate(child_of(outputs, index), plan);
    printf("\n");
  }
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: loader MODEL\n");
    return 2;
  }
  tp_model *model;
  tp_plan *plan;
  check(tp_model_open(argv[1], NULL, &model));
  // With no sizes given, they are those of the example that the model was exported with.
  check(tp_plan_new(model, NULL, NULL, &plan));
  check(tp_plan_verify(plan, model));

  const tp_graph *graph;
  const uint32_t *order;
  size_t steps;
  check(tp_model_graph(model, &graph));
  check(tp_plan_order(plan, &order, &steps));
  for (size_t step = 0; step < steps; step++) {
    const tp_node *node;
    check(tp_graph_node(graph, order[step], &node));
    show_step(step, node, plan);
  }

  uint64_t arena_bytes;
  check(tp_plan_arena_bytes(plan, &arena_bytes));
  printf("arena: %" PRIu64 " bytes\n", arena_bytes);
  tp_plan_free(plan);
  tp_model_free(model);
  return 0;
}

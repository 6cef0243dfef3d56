// {{summary}}
// runtime/core/cpu_abi.h describes the entry points and their arguments.

{{primitives}}
// Computes the rows from %begin up to %end, taking neighbours along the inner axis together.
llvm.func internal @compute(%arguments: !llvm.ptr, %begin: i64, %end: i64, %partial: !llvm.ptr)
    attributes {always_inline} {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %inner = llvm.load %arguments : !llvm.ptr -> i64
  {{setup}}
  %begin_outer = arith.divui %begin, %inner : i64
  %begin_first = arith.remui %begin, %inner : i64
  scf.while (%r = %begin, %o = %begin_outer, %f = %begin_first) : (i64, i64, i64) -> (i64, i64, i64) {
    %more = arith.cmpi slt, %r, %end : i64
    scf.condition(%more) %r, %o, %f : i64, i64, i64
  } do {
  ^bb0(%row: i64, %outer: i64, %first: i64):
    %rows_left = arith.subi %end, %row : i64
    %inner_left = arith.subi %inner, %first : i64
    %count = arith.minsi %rows_left, %inner_left : i64
    {{rows}}
    %next_row = arith.addi %row, %count : i64
    %after = arith.addi %first, %count : i64
    %wraps = arith.cmpi eq, %after, %inner : i64
    %outer_after = arith.addi %outer, %one : i64
    %next_outer = arith.select %wraps, %outer_after, %outer : i64
    %next_first = arith.select %wraps, %zero, %after : i64
    scf.yield %next_row, %next_outer, %next_first : i64, i64, i64
  }
  llvm.return
}

// Without "stackrealign", a spilled vector may straddle two cache lines, which can halve the speed.
llvm.func @rows(%arguments: !llvm.ptr, %begin: i64, %end: i64, %partial: !llvm.ptr)
    attributes {no_unwind, passthrough = ["no-builtins", "stackrealign", ["probe-stack", "inline-asm"]]} {
{{^column_sums}}
  llvm.call @compute(%arguments, %begin, %end, %partial) : (!llvm.ptr, i64, i64, !llvm.ptr) -> ()
{{/column_sums}}
{{#column_sums}}
  // A run of rows is summed in the arithmetic type. Several runs are summed in f64.
  %run_rows = arith.constant {{run_rows}} : i64
  %row_count = arith.subi %end, %begin : i64
  %has_several_runs = arith.cmpi sgt, %row_count, %run_rows : i64
  {{clear_sums}}
  scf.if %has_several_runs {
    {{clear_totals}}
  }
  scf.for %run = %begin to %end step %run_rows : i64 {
    %run_limit = arith.addi %run, %run_rows : i64
    %run_end = arith.minsi %run_limit, %end : i64
    llvm.call @compute(%arguments, %run, %run_end, %partial) : (!llvm.ptr, i64, i64, !llvm.ptr) -> ()
    scf.if %has_several_runs {
      {{move_sums_to_totals}}
    }
  }
  scf.if %has_several_runs {
    {{copy_totals_to_sums}}
  }
{{/column_sums}}
{{#can_stream}}
  // Non-temporal stores are weakly ordered.
  llvm.call_intrinsic "llvm.x86.sse.sfence"() : () -> ()
{{/can_stream}}
  llvm.return
}
{{#column_sums}}

llvm.func @finish(%arguments: !llvm.ptr, %begin: i64, %end: i64, %partials: !llvm.ptr, %count: i64)
    attributes {no_unwind, passthrough = ["no-builtins"]} {
  {{finish}}
  llvm.return
}
{{/column_sums}}
{{#is_sliced}}

llvm.func @slice(%arguments: !llvm.ptr, %row: i64, %step: i64, %slice: i64, %state: !llvm.ptr, %partial: !llvm.ptr)
    attributes {no_unwind, passthrough = ["no-builtins", "stackrealign"]} {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %inner = llvm.load %arguments : !llvm.ptr -> i64
  %outer = arith.divui %row, %inner : i64
  %first = arith.remui %row, %inner : i64
  {{slice_steps}}
{{#can_stream}}
  llvm.call_intrinsic "llvm.x86.sse.sfence"() : () -> ()
{{/can_stream}}
  llvm.return
}
{{/is_sliced}}

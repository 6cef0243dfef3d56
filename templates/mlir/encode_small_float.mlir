// Rounds f32 to the nearest value of a narrower float, ties to even, and leaves its code in the
// lowest bits of each lane.
llvm.func internal @{{name}}(%x: {{floats}}) -> {{integers}} attributes {always_inline} {
  %magnitude_mask = arith.constant dense<0x7FFFFFFF> : {{integers}}
  %exponent_mask = arith.constant dense<0x7F800000> : {{integers}}
  %ceiling = arith.constant dense<{{ceiling}}> : {{integers}}
  %bits = arith.bitcast %x : {{floats}} to {{integers}}
  %magnitude = arith.andi %bits, %magnitude_mask : {{integers}}
  %clamped = arith.minsi %magnitude, %ceiling : {{integers}}

  // The shifter is a float whose last bit is worth one step of the narrow type at this magnitude,
  // and whose lowest bits hold the code of the exponent. Adding it rounds and encodes at once.
  %smallest_normal = arith.constant dense<{{smallest_normal}}> : {{integers}}
  %dropped_bits = arith.constant dense<{{dropped_bits}}> : {{integers}}
  %offset = arith.constant dense<{{offset}}> : {{integers}}
  %own_power = arith.andi %clamped, %exponent_mask : {{integers}}
  %power = arith.maxsi %own_power, %smallest_normal : {{integers}}
  %exponent_code = arith.shrui %power, %dropped_bits : {{integers}}
  %raised_power = arith.addi %power, %offset : {{integers}}
  %shifter_bits = arith.addi %raised_power, %exponent_code : {{integers}}
  %shifter = arith.bitcast %shifter_bits : {{integers}} to {{floats}}
  %value = arith.bitcast %clamped : {{integers}} to {{floats}}
  %shifted = arith.addf %value, %shifter : {{floats}}
  %unsigned = arith.bitcast %shifted : {{floats}} to {{integers}}

  %sign_shift = arith.constant dense<{{sign_shift}}> : {{integers}}
  %sign = arith.xori %bits, %magnitude : {{integers}}
  %narrow_sign = arith.shrui %sign, %sign_shift : {{integers}}
  %signed = arith.ori %unsigned, %narrow_sign : {{integers}}
{{^has_nan}}
  llvm.return %signed : {{integers}}
{{/has_nan}}
{{#has_nan}}
  // All ones is a NaN in each type that has one.
  %is_nan = arith.cmpi sgt, %magnitude, %exponent_mask : {{integers}}
  %nan_bits = arith.extsi %is_nan : {{flags}} to {{integers}}
  %code = arith.ori %signed, %nan_bits : {{integers}}
  llvm.return %code : {{integers}}
{{/has_nan}}
}

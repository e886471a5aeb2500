//! Writes eBPF, so that a program can hold its port and its addresses as constants and needs no compiler.

use std::os::fd::RawFd;

/// `struct bpf_insn`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    immediate: i32,
}

#[derive(Clone, Copy)]
pub struct Register(pub u8);

/// A place that can be jumped to before it is known.
#[derive(Clone, Copy, PartialEq)]
pub struct Label(usize);

#[derive(Clone, Copy)]
pub enum Width {
    Byte = 0x10,
    Half = 0x08,
    Word = 0x00,
}

#[derive(Clone, Copy)]
pub enum Operation {
    Add = 0x00,
    And = 0x50,
    Remainder = 0x90,
    Move = 0xB0,
}

/// Comparisons are unsigned.
#[derive(Clone, Copy)]
pub enum Condition {
    Equal = 0x10,
    Above = 0x20,
    AtLeast = 0x30,
    NotEqual = 0x50,
    AtMost = 0xB0,
}

const LOAD_MEMORY: u8 = 0x61;
const LOAD_WIDE: u8 = 0x18;
const ARITHMETIC: u8 = 0x07;
const JUMP: u8 = 0x05;
const JUMP_32: u8 = 0x06;
const CALL: u8 = 0x85;
const EXIT: u8 = 0x95;
/// In an opcode, it makes the second operand a register.
const BY_REGISTER: u8 = 0x08;
/// As the source of a wide load, it makes the constant a map's descriptor.
const MAP_FD: Register = Register(1);
const NONE: Register = Register(0);

#[derive(Default)]
pub struct Assembler {
    program: Vec<Instruction>,
    /// Where each label is, and the jumps to them.
    places: Vec<usize>,
    jumps: Vec<(usize, Label)>,
}

impl Assembler {
    fn push(&mut self, code: u8, (target, source): (Register, Register), offset: i16, immediate: i32) {
        let registers =
            if cfg!(target_endian = "little") { source.0 << 4 | target.0 } else { target.0 << 4 | source.0 };
        self.program.push(Instruction { code, registers, offset, immediate });
    }

    pub fn label(&mut self) -> Label {
        self.places.push(0);
        Label(self.places.len() - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.places[label.0] = self.program.len();
    }

    pub fn load(&mut self, width: Width, target: Register, base: Register, offset: usize) {
        self.push(LOAD_MEMORY | width as u8, (target, base), offset as i16, 0);
    }

    pub fn load_map(&mut self, target: Register, map: RawFd) {
        self.push(LOAD_WIDE, (target, MAP_FD), 0, map);
        self.push(0, (NONE, NONE), 0, 0);
    }

    pub fn compute(&mut self, operation: Operation, target: Register, constant: u32) {
        self.push(ARITHMETIC | operation as u8, (target, NONE), 0, constant as i32);
    }

    pub fn copy(&mut self, target: Register, source: Register) {
        self.push(ARITHMETIC | Operation::Move as u8 | BY_REGISTER, (target, source), 0, 0);
    }

    fn jump_with(&mut self, code: u8, registers: (Register, Register), constant: u32, to: Label) {
        self.jumps.push((self.program.len(), to));
        self.push(code, registers, 0, constant as i32);
    }

    pub fn jump(&mut self, to: Label) {
        self.jump_with(JUMP, (NONE, NONE), 0, to);
    }

    /// Compares the low 32 bits of a register.
    pub fn jump_if(&mut self, left: Register, condition: Condition, constant: u32, to: Label) {
        self.jump_with(JUMP_32 | condition as u8, (left, NONE), constant, to);
    }

    pub fn jump_if_register(&mut self, left: Register, condition: Condition, right: Register, to: Label) {
        self.jump_with(JUMP | condition as u8 | BY_REGISTER, (left, right), 0, to);
    }

    pub fn call(&mut self, helper: i32) {
        self.push(CALL, (NONE, NONE), 0, helper);
    }

    pub fn exit(&mut self) {
        self.push(EXIT, (NONE, NONE), 0, 0);
    }

    pub fn finish(mut self) -> Vec<Instruction> {
        for (from, Label(label)) in self.jumps {
            self.program[from].offset = (self.places[label] as isize - from as isize - 1) as i16;
        }
        self.program
    }
}

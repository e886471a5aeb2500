//! The C# declarations are made from the header.

/// The constants that become public enums: their prefix, the enum, and its members that have no constant of that prefix.
const ENUMS: [(&str, &str, &str); 4] = [
    ("TICKWIRE_ERROR_", "Status", "        Ok = 0,\n"),
    ("TICKWIRE_EVENT_", "EventKind", "        None = 0,\n"),
    ("TICKWIRE_REASON_", "Reason", "        None = 0,\n"),
    ("TICKWIRE_VERDICT_", "Verdict", ""),
];

const PRIMITIVES: [(&str, &str); 16] = [
    ("void", "void"),
    // C#'s `bool` has four bytes in a native call.
    ("bool", "byte"),
    ("char", "byte"),
    ("uint8_t", "byte"),
    ("uint16_t", "ushort"),
    ("uint32_t", "uint"),
    ("uint64_t", "ulong"),
    ("int16_t", "short"),
    ("int32_t", "int"),
    ("int64_t", "long"),
    ("size_t", "nuint"),
    ("float", "float"),
    ("double", "double"),
    ("tickwire_status", "Status"),
    ("tickwire_connection", "ulong"),
    ("tickwire_entity", "ulong"),
];

fn pascal_case(name: &str) -> String {
    name.split('_').map(|word| word[..1].to_uppercase() + &word[1..].to_lowercase()).collect()
}

/// A C declarator such as `const struct tickwire_host *host`.
struct Declarator<'a> {
    base: &'a str,
    stars: usize,
    name: &'a str,
}

impl<'a> Declarator<'a> {
    fn parse(text: &'a str) -> Self {
        let mut words = text.split([' ', '*']).filter(|word| !["", "const", "struct"].contains(word));
        Self {
            base: words.next().unwrap_or(""),
            name: words.next().unwrap_or(""),
            stars: text.matches('*').count(),
        }
    }
}

#[derive(Default)]
struct Declarations {
    opaque: Vec<String>,
    callbacks: Vec<String>,
    types: String,
    members: String,
}

impl Declarations {
    /// As a struct's field or a callback's parameter has it.
    fn plain_type(&self, Declarator { base, stars, .. }: &Declarator) -> String {
        let is_among = |names: &[String]| names.iter().any(|name| name == base);
        match PRIMITIVES.iter().find(|(c, _)| c == base) {
            Some((_, name)) => format!("{name}{}", "*".repeat(*stars)),
            None if is_among(&self.opaque) => format!("IntPtr{}", "*".repeat(stars - 1)),
            None if is_among(&self.callbacks) => "IntPtr".to_owned(),
            None => format!("{base}{}", "*".repeat(*stars)),
        }
    }

    /// With `has_handles`, an object is a safe handle and a callback a delegate, but an array of objects stays as it is.
    fn parameters(&self, list: &str, has_handles: bool) -> String {
        let declarators: Vec<Declarator> =
            list.split(',').map(Declarator::parse).filter(|it| !it.name.is_empty()).collect();
        let parameter = |(place, it): (usize, &Declarator)| {
            let is_array =
                declarators.get(place + 1).is_some_and(|next| ["count", "capacity"].contains(&next.name));
            let is_object =
                has_handles && self.opaque.iter().any(|name| name == it.base) && it.base != "tickwire_state";
            let handle = || pascal_case(&it.base["tickwire_".len()..]) + "Handle";
            let own_type = match it.stars {
                0 if has_handles && self.callbacks.iter().any(|name| name == it.base) => {
                    format!("{}?", it.base)
                }
                1 if is_object => handle(),
                2 if is_object && !is_array => format!("out {}", handle()),
                _ => self.plain_type(it),
            };
            format!("{own_type} @{}", it.name)
        };
        declarators.iter().enumerate().map(parameter).collect::<Vec<String>>().join(", ")
    }

    fn add_struct(&mut self, name: &str, body: &str) {
        self.types += &format!("    internal unsafe struct {name}\n    {{\n");
        for field in body.split(';').map(Declarator::parse).filter(|field| !field.name.is_empty()) {
            let fixed = if field.name.contains('[') { "fixed " } else { "" };
            self.types += &format!("        public {fixed}{} @{};\n", self.plain_type(&field), field.name);
        }
        self.types += "    }\n\n";
    }

    fn add_function(&mut self, head: &str, list: &str) {
        let head = Declarator::parse(head);
        let destroyed =
            head.name.strip_suffix("_destroy").map(|name| pascal_case(&name["tickwire_".len()..]));
        let (result, parameters) = (self.plain_type(&head), self.parameters(list, destroyed.is_none()));
        self.members += "        [DllImport(Library, CallingConvention = CallingConvention.Cdecl, ExactSpelling = true)]\n";
        self.members += &format!("        public static extern {result} {}({parameters});\n", head.name);
        if let Some(object) = destroyed {
            let release = format!("protected override void Destroy() => Native.{}(handle);", head.name);
            self.types += &format!(
                "    internal sealed class {object}Handle : Handle\n    {{\n        {release}\n    }}\n\n"
            );
        }
    }

    fn add(&mut self, statement: &str) {
        let call = statement.strip_suffix(')').and_then(|call| call.rsplit_once('('));
        match (statement.strip_prefix("typedef "), call, statement.split_once('{')) {
            (Some(_), _, Some((_, rest))) => {
                rest.split_once("} ").into_iter().for_each(|(body, name)| self.add_struct(name, body));
            }
            (Some(_), Some((head, list)), _) => {
                let head = head["typedef ".len()..].replace("(*", " ").replace(')', "");
                let head = Declarator::parse(&head);
                let (result, parameters) = (self.plain_type(&head), self.parameters(list, false));
                self.types += "    [UnmanagedFunctionPointer(CallingConvention.Cdecl)]\n";
                self.types +=
                    &format!("    internal unsafe delegate {result} {}({parameters});\n\n", head.name);
                self.callbacks.push(head.name.to_owned());
            }
            (Some(alias), ..) if alias.starts_with("struct ") => {
                self.opaque.push(Declarator::parse(alias).base.to_owned())
            }
            (None, Some((head, list)), _) => self.add_function(head, list),
            _ => {}
        }
    }

    fn add_constants(&mut self, header: &str) {
        let constants: Vec<(&str, &str)> =
            header.lines().filter_map(|line| line.strip_prefix("#define ")?.split_once(' ')).collect();
        for (prefix, name, first) in ENUMS {
            self.types += &format!("    public enum {name}\n    {{\n{first}");
            for (member, value) in
                constants.iter().filter_map(|(name, value)| Some((name.strip_prefix(prefix)?, value)))
            {
                self.types += &format!("        {} = {value},\n", pascal_case(member));
            }
            self.types += "    }\n\n";
        }
        for (name, value) in
            constants.iter().filter(|(name, _)| ENUMS.iter().all(|(prefix, ..)| !name.starts_with(prefix)))
        {
            let (own_type, value) =
                value.strip_suffix("ull").map_or(("uint", *value), |value| ("ulong", value));
            self.members += &format!("        public const {own_type} {name} = {value};\n");
        }
    }
}

/// Each of the header's declarations, on one line and without its semicolon.
fn statements(header: &str) -> Vec<String> {
    let is_code =
        |line: &&str| !["//", "#", "extern \"C\"", "}  //"].iter().any(|start| line.starts_with(start));
    let (text, mut depth): (Vec<&str>, i32) = (header.lines().map(str::trim).filter(is_code).collect(), 0);
    let is_end = |character: char| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        character == ';' && depth == 0
    };
    text.join(" ").split(is_end).map(|statement| statement.trim().to_owned()).collect()
}

pub fn declarations(header: &str) -> String {
    let mut declarations = Declarations::default();
    declarations.add_constants(header);
    statements(header).iter().for_each(|statement| declarations.add(statement));
    let Declarations { types, members, .. } = declarations;
    format!(
        "// <auto-generated/> Made from tickwire.h, which documents each name; do not edit.\n#nullable enable\n\
         #pragma warning disable 649, 1591\nusing System;\nusing System.Runtime.InteropServices;\n\nnamespace Tickwire\n{{\n\
         {types}    internal static unsafe partial class Native\n    {{\n{members}    }}\n}}\n"
    )
}

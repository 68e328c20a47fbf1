use super::{check, errors, program};
use crate::syntax::parse_text;
use tempfile::TempDir;

fn directory(files: &[(&str, &str)]) -> TempDir {
    let directory = TempDir::new().unwrap();
    for (name, text) in files {
        std::fs::write(directory.path().join(name), text).unwrap();
    }
    directory
}

/// The lines that are not blank, each with the file and line that a C compiler would blame.
fn located(text: &str) -> Vec<(String, usize, String)> {
    let (mut file, mut number, mut lines) = (String::new(), 0, Vec::new());
    for line in text.lines() {
        if let Some((start, path)) =
            line.strip_prefix("#line ").and_then(|mark| mark.split_once(' '))
        {
            (file, number) = (
                path.trim_matches('"').rsplit('/').next().unwrap().to_owned(),
                start.parse().unwrap(),
            );
            continue;
        }
        if !line.is_empty() {
            lines.push((file.clone(), number, line.to_owned()));
        }
        number += 1;
    }
    lines
}

#[test]
fn includes_expand_as_a_c_compiler_would_with_lines_marked() {
    let outer = "\u{feff}# include \"inner.h\"\r\n#if(1)\r\n#include \"inner.h\"\r\n#endif\r\n\
        #if 0\r\n#include \"absent.h\"\r\n#endif\r\n/*\r\n#include \"absent.h\"\r\n*/\r\n#include <math.h>\r\n";
    let directory = directory(&[("outer.h", outer), ("inner.h", "#pragma once\nint inner;")]);
    let text = format!("kernel K(); #include {:?}", directory.path().join("outer.h"));
    let kept = [
        (2, "#if(1)"),
        (4, "#endif"),
        (5, "#if 0"),
        (6, "#include \"absent.h\""),
        (7, "#endif"),
        (8, "/*"),
        (9, "#include \"absent.h\""),
        (10, "*/"),
        (11, "#include <math.h>"),
    ];
    let mut expected = vec![("inner.h".to_owned(), 2, "int inner;".to_owned())];
    expected.extend(kept.map(|(number, line)| ("outer.h".to_owned(), number, line.to_owned())));
    assert_eq!(located(&program(&text).0.preambles[0].text), expected);
    let parsed = parse_text(&text);
    assert_eq!(
        parsed.files.iter().map(|path| path.file_name().unwrap()).collect::<Vec<_>>(),
        ["inner.h", "outer.h"]
    );
    assert!(parsed.kernels[0].has_unchecked_code());
}

#[test]
fn a_preamble_is_marked_with_its_line_and_its_devices() {
    let (program, _) =
        program("kernel K();\n\npreamble(opencl, gpu, device = \"Portable\") \"\nint x;\";");
    let preamble = &program.preambles[0];
    assert_eq!(
        (preamble.only.join(" "), preamble.device.as_deref()),
        ("opencl gpu".to_owned(), Some("Portable"))
    );
    assert_eq!(located(&preamble.text)[0].1, 4);
}

#[test]
fn functions_come_from_included_kernel_text() {
    let directory = directory(&[("shared", "\u{feff}const N = 3;\r\nfn triple(x) { N * x }\r\n")]);
    check(
        &format!(
            "include!({:?}); kernel K() -> (s: i32); s = triple(2);",
            directory.path().join("shared")
        ),
        &[],
        &[6.0],
    );
}

#[test]
fn missing_and_endless_includes_are_errors() {
    let directory = directory(&[("self.h", "#include \"self.h\"")]);
    let path = directory.path().join("self");
    std::fs::write(&path, format!("include!({path:?});")).unwrap();
    for (item, message) in [
        ("#include \"absent.h\"".to_owned(), "no file `absent.h`"),
        ("include!(\"absent\");".to_owned(), "no file `absent`"),
        (format!("#include {:?}", path.with_extension("h")), "includes itself"),
        (format!("include!({path:?});"), "limit of 256"),
    ] {
        let errors = errors(&format!("kernel K(); {item}"));
        assert!(errors.len() == 1 && errors[0].message.contains(message), "{errors:#?}");
    }
}

//! Spelled expressions, which know when they need parentheses.

/// From the loosest to the tightest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Conditional,
    Or,
    And,
    Bitwise,
    Comparison,
    Shift,
    Sum,
    Product,
    Prefix,
    Postfix,
}

#[derive(Clone, Debug)]
pub struct Text {
    pub text: String,
    pub binding: Binding,
    /// Its value, if it is an integer literal.
    pub integer: Option<i128>,
}

impl Text {
    pub fn new(text: impl Into<String>, binding: Binding) -> Text {
        Text { text: text.into(), binding, integer: None }
    }

    pub fn atom(text: impl Into<String>) -> Text {
        Text::new(text, Binding::Postfix)
    }

    /// A number, perhaps with a sign.
    pub fn number(text: String) -> Text {
        let binding = if text.starts_with('-') { Binding::Prefix } else { Binding::Postfix };
        Text::new(text, binding)
    }

    pub fn call(function: &str, arguments: impl IntoIterator<Item = Text>) -> Text {
        let mut text = format!("{function}(");
        for (position, argument) in arguments.into_iter().enumerate() {
            text.push_str(if position == 0 { "" } else { ", " });
            text.push_str(&argument.text);
        }
        text.push(')');
        // OpenCL's vector literal, `(float2)(x, y)`, binds as a cast does.
        let binding = if function.starts_with('(') { Binding::Prefix } else { Binding::Postfix };
        Text::new(text, binding)
    }

    /// The text, in parentheses if it binds less tightly than `least`.
    pub fn at_least(self, least: Binding) -> String {
        if self.binding < least { format!("({})", self.text) } else { self.text }
    }

    pub fn prefix(self, operator: &str) -> Text {
        let fuses = operator == "-" && self.text.starts_with('-');
        let operand = self.at_least(if fuses { Binding::Postfix } else { Binding::Prefix });
        Text::new(format!("{operator}{operand}"), Binding::Prefix)
    }

    pub fn cast(self, ty: &str) -> Text {
        self.prefix(&format!("({ty})"))
    }

    /// Whether it names storage: a variable, an element or a member.
    pub fn is_place(&self) -> bool {
        self.binding == Binding::Postfix && !self.text.ends_with(')')
    }

    pub fn postfix(self, suffix: &str) -> Text {
        Text::atom(self.at_least(Binding::Postfix) + suffix)
    }

    /// Besides what the grammar needs, this adds the parentheses that C compilers ask for.
    pub fn infix(self, operator: &str, right: Text) -> Text {
        use Binding::*;
        let (binding, left_least, right_least) = match operator {
            "*" | "/" | "%" => (Product, Product, Prefix),
            "+" | "-" => (Sum, Sum, Product),
            "<<" | ">>" => (Shift, Prefix, Prefix),
            "&" | "|" | "^" => (Bitwise, Prefix, Prefix),
            "&&" => (And, And, And),
            "||" => (Or, if self.binding == Or { Or } else { Bitwise }, Bitwise),
            _ => (Comparison, Shift, Shift),
        };
        let mut text = self.at_least(left_least);
        for part in [" ", operator, " ", &right.at_least(right_least)] {
            text.push_str(part);
        }
        Text::new(text, binding)
    }

    pub fn select(self, then: Text, otherwise: Text) -> Text {
        let (condition, then) = (self.at_least(Binding::Or), then.at_least(Binding::Or));
        Text::new(format!("{condition} ? {then} : {}", otherwise.text), Binding::Conditional)
    }
}

/// The operands of an operation that takes `N`.
pub fn exactly<const N: usize>(operands: Vec<Text>) -> [Text; N] {
    operands.try_into().expect("an operation has the wrong number of operands")
}

program caller
  use iso_c_binding
  implicit none

  interface
    integer(c_int) function diffuse(u, rate, steps, total, n) bind(c, name="Diffuse")
      import
      real(c_double), intent(inout) :: u(*)
      real(c_double), value :: rate
      integer(c_int64_t), value :: steps, n
      real(c_double), intent(out) :: total
    end function

    integer(c_int) function multiply(a, b, c, n, l, m) bind(c, name="Product")
      import
      real(c_double), intent(in) :: a(*), b(*)
      real(c_double), intent(out) :: c(*)
      integer(c_int64_t), value :: n, l, m
    end function
  end interface

  integer(c_int64_t), parameter :: n = 37, l = 21, m = 50
  real(c_double) :: u(6), total, a(l, n), b(m, l), c(m, n)
  integer :: i

  u = [(real(i, c_double), i = 0, 5)]
  if (diffuse(u, 1.0_c_double, 4_c_int64_t, total, 6_c_int64_t) /= 0) error stop "the call failed"
  if (any(nint(u) /= [4, 5, 0, 1, 2, 3]) .or. nint(total) /= 15) error stop "the ring is wrong"
  if (diffuse(u, 1.0_c_double, 1_c_int64_t, total, 5_c_int64_t) /= 2) error stop "it took an odd size"

  ! A row-major [n, l] is Fortran's (l, n).
  call random_number(a)
  call random_number(b)
  if (multiply(a, b, c, n, l, m) /= 0) error stop "the product failed"
  if (maxval(abs(c - matmul(b, a))) > 1e-12_c_double) error stop "the product is wrong"
end program
